//go:build conformance

package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"podinit/internal/podtest/cri"
	"podinit/internal/podtest/node"
)

// A securityModule has the kernel's name for it.
type securityModule string

const appArmor, seLinux securityModule = "apparmor", "selinux"

// strictProfile is an operator's own.
const strictProfile = `profile strict flags=(attach_disconnected) {
  file, capability, network, signal, ptrace,
  deny /etc/passwd r,
}`

// report has a container say what it has of a node: its label, cgroup, limit and ids, and whether the kernel holds it
// to its device rules.
const report = `echo label $(tr -d '\0' </proc/self/attr/current); echo limit $(cat /sys/fs/cgroup/memory.max);
	echo ids $(cat /proc/self/uid_map); mknod /dev/k c 1 11; head -c1 /dev/k || echo no device;
	touch /own /dev/own /dev/shm/own && echo writes;`

const containerLabel = `label system_u:system_r:container_t:s0:c\d+,c\d+\n`

func expectMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

// pick returns what is wanted under this module.
func (m securityModule) pick(withAppArmor, withSELinux string) string {
	if m == appArmor {
		return withAppArmor
	}
	return withSELinux
}

func testNode(t *testing.T, module securityModule) {
	if module == seLinux {
		must(t, unix.Mount("selinuxfs", "/sys/fs/selinux", "selinuxfs", 0, ""))
		must(t, os.WriteFile("/sys/fs/selinux/load", []byte(read(t, "/files/policy")), 0))
		must(t, os.WriteFile("/sys/fs/selinux/enforce", []byte("1"), 0))
		// A real policy labels the engines' stores so. It also lets containers execute podinit, the sandbox's PID 1.
		must(t, errors.Join(os.Mkdir("/var/lib/containers", 0o755), os.Mkdir("/var/lib/containerd", 0o711)))
		for _, name := range []string{"/var/lib/containers", "/var/lib/containerd", "/usr/bin/podinit"} {
			must(t, unix.Setxattr(name, "security.selinux", []byte("system_u:object_r:container_ro_file_t:s0"), 0))
		}
	} else {
		node.RunWith(t, func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(strictProfile) },
			"apparmor_parser", "--add", "--skip-cache").Exits(0)
	}
	t.Run("pod", func(t *testing.T) { testPodOnNode(t, module) })
	t.Run("podman", func(t *testing.T) { testPodmanOnNode(t, module) })
	t.Run("shim", func(t *testing.T) { testShimOnNode(t, module) })
}

func awaitNoScope(t *testing.T, prefix string) {
	t.Helper()
	node.Await(t, "the end of the units "+prefix+"*", func() bool {
		return node.Run(t, "systemctl", "list-units", "--all", "--no-legend", prefix+"*").Exits(0).Stdout == ""
	})
}

// podSlice is named as the kubelet names a Pod's.
const podSlice = "/kubepods-pod1.slice"

func testShimOnNode(t *testing.T, module securityModule) {
	node.Run(t, "systemctl", "start", "containerd").Exits(0)
	for _, image := range []string{"busybox", "pause"} {
		node.Ctr(t, "images", "import", "/files/"+image+".tar").Exits(0)
	}
	client, err := cri.Dial(node.ContainerdSocket, node.Scratch(t, "logs"))
	must(t, err)
	limited := func(c *runtime.ContainerConfig) {
		c.Linux.Resources = &runtime.LinuxContainerResources{
			MemoryLimitInBytes: 32 << 20,
			Unified:            map[string]string{"memory.oom.group": "1"},
		}
		// As the kubelet asks for its own volumes.
		c.Mounts[0].SelinuxRelabel = true
		if ids := c.Linux.SecurityContext.NamespaceOptions.UsernsOptions; ids != nil {
			c.Mounts[0].UidMappings, c.Mounts[0].GidMappings = ids.Uids, ids.Gids
		}
	}
	label := module.pick(`label cri-containerd.apparmor.d \(enforce\)`, containerLabel)
	for name, firstID := range map[string]uint32{"plain": 0, "mapped": 100_000} {
		t.Run(name, func(plain *testing.T) {
			t := criTest{plain, client}
			pod := t.pod(cri.PodOptions{Spec: restartsOnFailure, FirstID: firstID, CgroupParent: podSlice})
			c := t.start(pod, "app", report+untilCrash+"; exit", limited)
			t.awaitLines(c, "up", 1)
			wanted := []string{label, "limit 33554432\n", fmt.Sprint("ids 0 ", firstID, " "), "no device\n", "writes\n"}
			expectMatch(plain, c.Log(), wanted...)
			for _, id := range []string{pod.ID, c.ID} {
				expect(plain, read(plain, taskLogs+id+"/podinit/"+id+"/podinit.json"), `"engine":"fast"`)
			}

			// systemd writes a unit's limits again when it reloads, so it must know of them.
			_, err := cri.Call(client.UpdateContainerResources, &runtime.UpdateContainerResourcesRequest{
				ContainerId: c.ID,
				Linux:       &runtime.LinuxContainerResources{MemoryLimitInBytes: 48 << 20},
			})
			must(plain, err)
			wanted[1] = "limit 50331648\n"
			mark(plain, "crash")
			t.awaitLines(c, "up", 2)
			node.Run(plain, "systemctl", "daemon-reload").Exits(0)
			expectMatch(plain, t.exec(c, report), wanted...)
			node.Run(plain, "systemctl", "show", "-p", "ControlGroup", "cri-containerd-"+c.ID+".scope").
				Prints("ControlGroup=/kubepods.slice" + podSlice + "/cri-containerd-" + c.ID + ".scope\n")

			hog := t.start(pod, "hog", "dd if=/dev/zero of=/dev/null bs=64M", limited)
			if reason := t.awaitExit(hog, 137).Reason; reason != "OOMKilled" {
				t.Errorf("the hog's reason is %q", reason)
			}
		})
	}
	t.Run("supervised-oom", func(plain *testing.T) {
		t := criTest{plain, client}
		pod := t.pod(cri.PodOptions{Spec: restartsOnFailure, HostNetwork: true, CgroupParent: podSlice})
		hog := t.start(pod, "app", "dd if=/dev/zero of=/dev/null bs=64M", limited)
		if reason := t.awaitExit(hog, 137).Reason; reason != "OOMKilled" || strings.Contains(hog.Log(), "SIGKILL") {
			t.Errorf("the reason is %q:\n%s", reason, hog.Log())
		}
	})
	awaitNoScope(t, "cri-containerd-")
}

func testPodmanOnNode(t *testing.T, module securityModule) {
	node.Podman(t, "load", "--input", "/files/busybox.tar").Exits(0)
	wanted := []string{
		module.pick(`label containers-default-\S+ \(enforce\)`, containerLabel),
		"limit 33554432\n", "ids 0 200000 65536\n", "no device\n", "writes\n",
	}
	id := strings.TrimSpace(node.Podman(t, "run", "--detach", "--network=none", "--memory=32m", "--cap-add=MKNOD",
		"--uidmap=0:200000:65536", busybox, "sleep", "999").Exits(0).Stdout)
	node.Run(t, "podinit-oci", "state", id).Says(`"engine": "fast"`)
	node.Run(t, "systemctl", "daemon-reload").Exits(0)
	expectMatch(t, node.Podman(t, "exec", id, "sh", "-c", report).Exits(0).Stdout, wanted...)
	node.Run(t, "systemctl", "show", "-p", "MemoryMax", "libpod-"+id+".scope").Prints("MemoryMax=33554432\n")
	node.Podman(t, "rm", "--force", "--time=0", id).Exits(0)

	// A supervisor has the container's label, and hands that on.
	wanted[2] = "ids 0 0 "
	supervised := node.Podman(t, "run", "--rm", "--network=none", "--memory=32m", "--cap-add=MKNOD",
		"--annotation=podinit/spec=exitPolicy: onAnyFailure", busybox, "sh", "-c", report+"cat /proc/1/comm; exit 3")
	expectMatch(t, supervised.Exits(3).Stdout, append(wanted, "podinit")...)
	awaitNoScope(t, "libpod-")
}

// podOnNode has an app for each way to choose a label. They run in turn, and each is told what it must not read.
const podOnNode = `
name: labelled
hostUsers: %t
securityContext: %s
volumes:
- {name: host, hostPath: {path: /var/host}}
- {name: scratch, emptyDir: {}}
- {name: claim, persistentVolumeClaim: {claimName: data}}
- {name: files, files: {items: [{path: a, content: given}]}}
x-app: &app
  image: localhost/busybox:1
  resources: {limits: {memory: 32Mi}}
  command: [sh, -c, %q]
  lifecycle: {postStart: {exec: {command: [sh, -c, 'tr -d "\0" </proc/self/attr/current >/scratch/hook; touch /scratch/done']}}}
  volumeMounts:
  - {name: host, mountPath: /host}
  - {name: scratch, mountPath: /scratch}
  - {name: claim, mountPath: /claim}
  - {name: files, mountPath: /given}
apps: [{<<: *app, name: app, securityContext: %s}]`

const podScript = report + `until [ -e /scratch/done ]; do sleep .1; done; echo hook $(cat /scratch/hook);
	echo kept >>/claim/a; cat /claim/a /given/a /etc/hosts >/dev/termination-log && echo volumes;
	cat /etc/passwd >/dev/null || echo no passwd; cat /host/secret >/dev/null || echo no secret;
	mount -t tmpfs new /tmp || echo no mount; ls /proc/1/fd/1 && echo init; true`

func testPodOnNode(t *testing.T, module securityModule) {
	node.Run(t, "podinit", "image", "import", "/files/busybox.tar").Exits(0)
	must(t, os.MkdirAll("/var/host", 0o755))
	must(t, os.WriteFile("/var/host/secret", []byte("secret"), 0o644))
	run := func(hostUsers bool, pod, app string) node.Result {
		name := filepath.Join(t.TempDir(), "pod.yaml")
		script := strings.ReplaceAll(podScript, "$", "$$")
		must(t, os.WriteFile(name, fmt.Appendf(nil, podOnNode, hostUsers, pod, script, app), 0o644))
		return node.Run(t, "podinit", "run", "--rm", "--net=private", name)
	}
	check := func(r node.Result, patterns ...string) {
		t.Helper()
		expectMatch(t, r.Exits(0).Stdout, append(patterns, "limit 33554432\n", "writes\n", "volumes\n")...)
	}
	const byDefault, level = "{appArmorProfile: {type: RuntimeDefault}}", "{seLinuxOptions: {level: 's0:c1,c2'}}"
	if module == appArmor {
		const profile = `podinit-default \(enforce\)`
		check(run(true, byDefault, "{capabilities: {add: [SYS_ADMIN]}}"), "label "+profile, "hook "+profile, "no mount", "init\n")
		check(run(false, byDefault, "{appArmorProfile: {type: Localhost, localhostProfile: strict}}"),
			`label strict \(enforce\)`, "hook strict", "no passwd", `ids 0 \d{10} 65536`)
		run(true, "{appArmorProfile: {type: Localhost, localhostProfile: absent}}", "{}").Exits(125).
			Says("the host has not loaded the profile absent")
		run(true, level, "{}").Exits(125).Says("this host has no SELinux policy")
		return
	}
	const stated = "system_u:system_r:container_t:s0:c1,c2\n"
	check(run(true, level, "{}"), "label "+stated, "hook "+stated, "no secret")
	// The claim has the last pod's level, and so must be labelled again.
	check(run(false, level, "{seLinuxOptions: {type: other_t}}"),
		`label system_u:system_r:other_t:s0:c\d+,c\d+\n`, "no secret", `ids 0 \d{10} 65536`)
	run(true, byDefault, "{}").Exits(125).Says("this host has no AppArmor")
}
