package machine

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// The guest reaches nothing through this network, not even the host.
const sealedNetwork = " -netdev user,id=net,restrict=on -device virtio-net-pci,netdev=net,romfile= "

const jobPod = `
name: batch
volumes:
  - {name: data, hostPath: {path: /data, type: Directory}}
  - {name: share, hostPath: {path: /share}}
  - {name: note, hostPath: {path: ../note.txt}}
apps:
  - name: job
    rootfs: ../fs
    volumeMounts: [{name: data, mountPath: /data}]
    command: [sh, -c, 'echo done >/data/f; echo "out of work" >&2; exit 7']
  - {name: layered, image: tools:1}
  - {name: bundled, bundle: bundle}
  - name: facts
    rootfs: ../fs
    securityContext: {seccompProfile: {type: Localhost, localhostProfile: no-mkdir.json}}
    volumeMounts: [{name: share, mountPath: /share}, {name: note, mountPath: /note}]
    command:
      - sh
      - -c
      - |
        cat /share/in /note; echo back >/share/out; mkdir /x 2>&1; echo $GREETING $FROM_KERNEL
        ip -o addr; echo cgroup $(stat -f -c %t /sys/fs/cgroup); grep ' / ' /proc/mounts
  - name: hog
    rootfs: ../fs
    command: [dd, if=/dev/zero, of=/dev/null, bs=64M, count=1]
    resources: {limits: {memory: 16Mi}}
  - name: leaky
    rootfs: ../fs
    volumeMounts: [{name: data, mountPath: /data}]
    onFailure: restart
    command:
      - sh
      - -c
      - |
        ps | grep -c '[s]leep 99[9]' >>/data/left
        setsid sleep $((990+9)) &
        until ps | grep -q '[s]leep 99[9]'; do sleep 0.1; done
        [ $(wc -l </data/left) = 3 ]
  - name: nested
    securityContext: {privileged: true}
    command:
      - sh
      - -c
      - |
        ask='/bin/sleep 9 & exec /init --help'
        with=$(unshare -pf --mount-proc sh -c "$ask" | grep -c 'run a pod without')
        without=$(unshare -m sh -c 'umount -l /proc; exec /bin/unshare -pf /bin/sh -c "$0"' "$ask" | grep -c 'run a pod without')
        echo "help with /proc: $with, without: $without"
`

func (v *vm) writeJob(dir string) {
	busybox := v.read("fs/bin/busybox")
	imagetest.Tags{"tools:1": imagetest.Spec{
		Layers: [][]byte{
			imagetest.Files{"bin/busybox": []byte(busybox)}.Tar(),
			imagetest.Tar("bin/", "bin/sh->busybox", "srv/", "srv/gone=1", "old/", "old/hidden=1"),
			imagetest.Tar("srv/", "srv/.wh.gone=", "srv/kept=text owner=5:6", "srv/twin=>srv/kept", "old/",
				"old/.wh..wh..opq="),
		},
		Config: `{"Entrypoint": ["/bin/sh", "-c"], "WorkingDir": "/srv", "Env": ["WORD=image"], "User": "5",
			"Cmd": ["echo $WORD $(busybox id -u) * /old/* $(busybox stat -c '%u:%g %h' kept) $(busybox cat kept twin)"]}`,
	}.Build()}.Layout().Write(v.path(dir + "/layout"))
	v.write(dir+"/pod/pod.yaml", jobPod)
	v.write(dir+"/pod/no-mkdir.json", `{"defaultAction": "SCMP_ACT_ALLOW",
		"syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}`)
	v.write(dir+"/pod/bundle/config.json", `{"ociVersion": "1.0.2", "root": {"path": "../../fs"},
		"process": {"cwd": "/", "args": ["/bin/echo", "from a bundle"]},
		"linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]}}`)
	v.write(dir+"/note.txt", "a packed note\n")
	v.run(podtest.Project(v, "scripts/rootfs.sh"), dir+"/fs")
}

func (v *vm) share(dir string) (qemuArgs string) {
	const virtiofsd = "/usr/lib/qemu/virtiofsd"
	podtest.Need(v, virtiofsd)
	v.start(v.command(virtiofsd, "--socket-path=fs.sock", "-o", "source="+v.path(dir), "-o", "sandbox=chroot",
		"--rlimit-nofile=0"))
	v.await("virtiofsd", func() bool {
		_, err := os.Stat(v.path("fs.sock"))
		return err == nil
	})
	return " -chardev socket,id=fs,path=fs.sock -device vhost-user-fs-pci,chardev=fs,tag=files " +
		"-object memory-backend-memfd,id=ram,size=512M,share=on -numa node,memdev=ram "
}

func TestJobExitsSevenWithItsDataOnDisk(t *testing.T) {
	v := newVM(t)
	v.writeJob("src")
	v.write("shared/in", "from the share\n")
	v.pack("src/pod/pod.yaml --image tools:1=oci:src/layout --add fs:/ -e GREETING=hello " +
		"--set ip=dhcp --set mount=LABEL=data:/data " +
		"--set modules=virtio_pci,virtio-blk,virtio_net,virtio_console,virtiofs,ext4")
	console := v.boot(`podinit.mount=files:/share:virtiofs podinit.result=outcome -- -e "FROM_KERNEL=two words"`,
		v.disk("other", "virtio-blk-pci")+v.disk("data", "virtio-blk-pci")+v.share("shared")+sealedNetwork+
			"-device virtio-serial-pci -chardev file,id=port,path=result "+
			"-device virtserialport,chardev=port,name=outcome").ends(7, poweredOff)

	v.equal(v.onDisk("data", "f"), "done\n")
	v.contains(console, "pod batch failed (exit 7)", "out of work")
	v.contains(console, "image 5 kept twin /old/* 5:6 2 texttext", "from a bundle", "a packed note",
		"'/x': Operation not permitted", "hello two words")
	v.contains(console, "from the share", "inet 127.0.0.1/8", "inet 10.0.2.15/24", "cgroup 63677270",
		"overlay / overlay")
	// A container's PID 1 is no machine's, though it is called /init and has a pid 2 and every capability.
	v.contains(console, "help with /proc: 1, without: 1")
	v.equal(v.read("shared/out"), "back\n")
	// No run of leaky finds the daemon of the run before.
	v.equal(v.onDisk("data", "left"), "0\n0\n0\n")
	reasons := map[string]string{}
	for _, app := range v.result(v.read("result"), 7).ContainerStatuses {
		reasons[app.Name] = app.State.Terminated.Reason
	}
	v.equal(reasons["hog"], "OOMKilled")
}

const stoppablePod = `
name: service
volumes: [{name: v, hostPath: {path: /data}}]
terminationGracePeriodSeconds: 200
apps:
  - name: daemon
    rootfs: fs
    volumeMounts: [{name: v, mountPath: /v}]
    command:
      - sh
      - -c
      - setsid sh -c 'trap "sleep 1; echo daemon >>/v/ok; exit" TERM; echo daemon is up; while :; do sleep 0.2; done' & exec sleep 999
  - name: wrapped
    after: [daemon]
    rootfs: fs
    volumeMounts: [{name: v, mountPath: /v}]
    command:
      - sh
      - -c
      - sh -c 'trap "sleep 1; echo wrapped >>/v/ok; exit" TERM; echo wrapped is up; while :; do sleep 0.2; done' & wait
  - name: facts
    command: [sh, -c, 'ip -o addr; ip route; cat /etc/resolv.conf; echo machine $(cat /proc/sys/kernel/hostname); echo facts are out']
`

// compressedModules makes a copy of the kernel's modules in which some are
// compressed, each in its format. This kernel cannot decompress them.
func (v *vm) compressedModules(formats map[string]string) (dir string) {
	podtest.Need(v, "xz")
	original := v.kernelFile("lib/modules/*")
	dir = "modules/" + filepath.Base(original)
	v.run("mkdir", "modules")
	v.run("cp", "-rs", original, dir)
	dep := v.read(dir + "/modules.dep")
	for module, format := range formats {
		file := regexp.MustCompile(`\S+/` + module + `\.ko`).FindString(dep)
		plain := []byte(v.read(dir + "/" + file))
		suffix, packed := ".gz", imagetest.Gzip(plain)
		switch format {
		case "zstd":
			suffix, packed = ".zst", imagetest.Zstd(plain)
		case "xz":
			suffix, packed = ".xz", []byte(v.run("xz", "-c", original+"/"+file))
		}
		v.write(dir+"/"+file+suffix, string(packed))
		dep = strings.ReplaceAll(dep, file, file+suffix)
	}
	v.must(os.Remove(v.path(dir + "/modules.dep")))
	v.write(dir+"/modules.dep", dep)
	return dir
}

func TestPowerButtonStopsAPodOnAReadOnlyRootDisk(t *testing.T) {
	v := newVM(t)
	v.write("pod.yaml", stoppablePod)
	const uuid = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d"
	v.pack("pod.yaml --add fs:/ --set modules=virtio_pci,virtio_blk,virtio_net " +
		"--set mount=UUID=" + uuid + ":/data:ext4:noatime,commit=600 " +
		"--kernel-modules " + v.compressedModules(
		map[string]string{"button": "xz", "evdev": "gzip", "virtio_blk": "zstd"}))
	v.run("sh", "-c", "mkdir root && cpio --quiet -idD root <initramfs && rm initramfs")
	v.boot("root=/dev/nvme0n1 rootwait ro init=/init podinit.result=/data/result.json "+
		"ip=192.0.2.9::192.0.2.1:255.255.255.0:box:eth0:off:192.0.2.53 ip=[2001:db8::9]::[2001:db8::1]:64",
		v.disk("root", "nvme", "-d", "root")+v.disk("data", "virtio-blk-pci", "-U", uuid)+sealedNetwork)
	before := v.run("sha256sum", "root.img")
	v.awaitConsole("daemon is up", "wrapped is up", "facts are out")
	v.monitor("system_powerdown")
	// Each app's first process dies of the signal.
	console := v.ends(143, poweredOff)

	// What is left of each app gets the stop signal and its time, in the reverse of start order.
	v.equal(v.onDisk("data", "ok"), "wrapped\ndaemon\n")
	v.result(v.onDisk("data", "result.json"), 143)
	v.contains(console, "the power button was pressed", "inet 192.0.2.9/24", "inet6 2001:db8::9/64",
		"default via 192.0.2.1", "nameserver 192.0.2.53", "machine box")
	v.equal(v.run("sha256sum", "root.img"), before)
}

func TestCtrlAltDelStopsADeploymentOnABareInitramfs(t *testing.T) {
	v := newVM(t)
	v.write("root/etc/podinit/pod.json", `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
		"spec": {
		"replicas": 2, "selector": {"matchLabels": {"app": "web"}},
		"template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [
			{"name": "app", "image": "web", "securityContext": {"runAsUser": 101},
			 "command": ["sh", "-c",
			"trap 'echo tidying up; exit 0' TERM; echo on $(hostname) as $(id -u); while :; do sleep 0.2; done"]}]}}}}`)
	v.must(os.Rename(v.path("fs"), v.path("root/fs")))
	v.packByHand()
	v.boot("podinit.end=reboot podinit.hostname=box podinit.result=/dev/ttyS1 -- --image web=/fs", "")
	v.await("both replicas", func() bool { return strings.Count(v.read("console"), " as 101") == 2 })
	v.monitor("sendkey ctrl-alt-delete")
	console := v.ends(0, rebooted)
	v.contains(console, "overlayfs cannot be used", "on box as 101", "rebooting")
	if strings.Count(console, "tidying up") != 2 {
		t.Error("each replica should have stopped gracefully")
	}
	v.contains(v.read("serial"), `"Deployment"`)
}

func TestBrokenManifestIsReported(t *testing.T) {
	v := newVM(t)
	v.write("root/etc/podinit/pod.yaml", "apps:\n  - name: job\n    comand: [true]\n")
	v.packByHand()
	const message = "/etc/podinit/pod.yaml:3:5"
	v.contains(v.boot("podinit.result=/dev/ttyS1", "").ends(125, poweredOff), message, "did you mean `command`")
	v.contains(v.result(v.read("serial"), 125).Message, message)
}

func TestMissingManifestIsReportedOnAWritableRootDisk(t *testing.T) {
	v := newVM(t)
	v.run("install", "-D", podtest.Binary(t), "root/sbin/init")
	const message = "there is no manifest at /etc/podinit/pod.json"
	v.boot("root=/dev/nvme0n1 rootwait rw podinit.result=/result.json", v.disk("root", "nvme", "-d", "root"))
	v.contains(v.ends(125, poweredOff), message)
	v.contains(v.result(v.onDisk("root", "result.json"), 125).Message, message)
}

func TestBadSettingsStartNothing(t *testing.T) {
	v := newVM(t)
	v.write("root/pod.yaml", "apps: [{name: job, rootfs: /fs, command: [echo, it ran]}]")
	v.write("root/etc/podinit/machine.yaml", "manifest: /pod.yaml\nend: reboot\nip: 10.0.0.300\n")
	v.must(os.Rename(v.path("fs"), v.path("root/fs")))
	v.packByHand()
	v.boot("podinit.mont=/dev/vda:/data podinit.modules=overlay podinit.result=/dev/ttyS1", "")
	console := v.ends(125, rebooted)
	messages := []string{`"podinit.mont=/dev/vda:/data": is not a setting`, "machine.yaml:3:5: ip",
		"load overlay: there are no modules"}
	v.contains(console, messages...)
	v.contains(v.result(v.read("serial"), 125).Message, messages...)
	if strings.Contains(console, "it ran") {
		t.Error("the pod was started")
	}
}

// An earlier init leaves a process behind, which waits for the pod, sends PID 1
// the signals that crash a Go program, and then crashes the boot stage.
const saboteur = `#!/bin/sh
mount -t proc proc /proc
mount -t devtmpfs dev /dev
(
	until [ -e /tmp/up ]; do sleep 0.2; done
	for signal in SEGV BUS ILL FPE ABRT QUIT TRAP SYS KILL; do kill -$signal 1; done
	for pid in $(cat /proc/1/task/1/children); do
		[ "$(readlink /proc/$pid/exe)" = /init ] && kill -ABRT $pid
	done
) &
exec /init
`

func TestCrashOfInitStillStopsThePodAndSyncs(t *testing.T) {
	v := newVM(t)
	v.write("first", saboteur)
	v.write("pod.yaml", `
volumes: [{name: data, hostPath: {path: /data}}, {name: tmp, hostPath: {path: /tmp}}]
apps:
  - name: app
    volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /signs}]
    command: [sh, -c, 'trap "echo saved >/data/f; exit" TERM; touch /signs/up; while :; do sleep 0.2; done']
`)
	v.pack("pod.yaml --add fs:/ --add first:/first --set mount=/dev/nvme0n1:/data --set result=/dev/ttyS1")
	const message = "the machine's init crashed with exit code 2"
	v.boot("rdinit=/first", v.disk("data", "nvme"))
	v.contains(v.ends(125, poweredOff), "SIGABRT: abort", "goroutine ", message)
	v.equal(v.onDisk("data", "f"), "saved\n")
	v.equal(v.result(v.read("serial"), 125).Message, message)
}

func TestMachineEndsEvenIfNoGoCodeCanRun(t *testing.T) {
	v := newVM(t)
	v.packByHand()
	// The kernel hands this word to init as a variable, and the Go runtime dies of it before main.
	v.boot("GOMEMLIMIT=junk", "")
	v.contains(v.ends(125, poweredOff), "fatal error: malformed GOMEMLIMIT", "podinit: crashed")
}
