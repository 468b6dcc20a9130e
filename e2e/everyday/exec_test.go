package everyday

import (
	"os"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestExecAsAnotherUser(t *testing.T) {
	for _, engine := range engines() {
		t.Run(engine, func(t *testing.T) {
			h := newHost(t)
			h.OwnRootfs()
			h.Write("fs/etc/passwd", "root:x:0:0::/root:/bin/sh\nweb:x:33:34::/var/www:/bin/sh\n")
			h.start("web", pod("", "securityContext: {runAsUser: 1000, runAsNonRoot: true}", ""), "--engine", engine)
			const who = "echo $(id -u):$(id -g) $HOME $(grep CapEff /proc/self/status | cut -f2)"
			for user, want := range map[string]string{
				"web":    "33:34 /var/www 0000000000000000\n",
				"7:8":    "7:8 / 0000000000000000\n",
				"root":   "0:0 /root 00000000a80425fb\n",
				"web:55": "33:55 /var/www 0000000000000000\n",
			} {
				h.Equal(h.out("exec", "-u", user, "web/main", "--", "sh", "-c", who), want)
			}
			h.Equal(h.sh("web", who), "1000:0 / 0000000000000000\n")
			h.refused(`user "nobody": the app's root has no such account`, "exec", "-u", "nobody", "web", "--", "id")
		})
	}
}

func TestAWorkloadsNameStandsForAReadyPod(t *testing.T) {
	h := newHost(t)
	h.start("web", deployment("name: web", 2, "", ""))
	first := h.sh("web", "hostname; rm /tmp/ready")
	h.Await("the other pod to be chosen", func() bool { return h.sh("web", "hostname") != first })
	h.Write("file", "copied")
	h.Do(0, "cp", "file", "deployment/web:/")
	h.Equal(h.sh("web/main", "cat /file"), "copied")
	h.refused(`named "side"`, "exec", "web/side", "--", "true")

	before := h.out("ps", "-q")
	h.Contains(h.Do(0, "restart", "web"), "restarting "+strings.TrimSpace(first)+" (1 of 2)", "(2 of 2)")
	h.Do(0, "wait", "web", "--for", "ready")
	h.Equal(h.out("ps", "-q"), before)
	for name := range strings.FieldsSeq(before) {
		h.Contains(h.out("status", name, "-o", "json"), `"run": 2`)
	}
	h.Do(0, "scale", "web", "0")
	h.Do(0, "rollout", "status", "web")
	h.refused("web has no running pod", "exec", "web", "--", "true")
}

func TestDeviceWithoutPrivileges(t *testing.T) {
	h := newHost(t)
	run := func(code int, devices, script string, flags ...string) string {
		h.Write("device.yaml", "apps: [{name: main, rootfs: fs, devices: ["+devices+"], command: [sh, -ec, '"+script+"']}]")
		return h.Do(code, append([]string{"run", "-q", "--rm", "device.yaml"}, flags...)...)
	}
	for _, engine := range engines() {
		h.Equal(run(0, "{hostPath: /dev/zero, path: /dev/sub/source}", "head -c 3 /dev/sub/source", "--engine", engine), "\x00\x00\x00")
	}
	h.Contains(run(125, "{hostPath: /dev/missing}", "true"), "device /dev/missing: no such file")
	h.Contains(run(125, "{hostPath: /etc/passwd}", "true"), "device.yaml:1:", "must be a path under /dev")

	h.Write("strict.yaml", "allow: {privileged: false}")
	h.Contains(run(125, "{hostPath: /dev/zero}", "true", "--config", "strict.yaml"), "forbidden by the operator's allow.devices")
	h.Write("listed.yaml", "allow: {privileged: false, devices: [/dev/z*]}")
	run(0, "{hostPath: /dev/zero}", "true", "--config", "listed.yaml")
	h.Contains(run(125, "{hostPath: /dev/full}", "true", "--config", "listed.yaml"), "/dev/full, which is not listed")

	if podtest.User() != "" {
		h.Contains(run(125, "{hostPath: /dev/zero, permissions: r}", "true"), "only the real root can restrict it")
		return
	}
	// No container has this device by default, and to open it does nothing.
	const fuse = "{hostPath: /dev/fuse, permissions: r}"
	if _, err := os.Stat("/dev/fuse"); err != nil {
		podtest.Missing(t, "/dev/fuse")
	}
	for _, engine := range engines() {
		run(0, fuse, "true </dev/fuse", "--engine", engine)
		h.Contains(run(1, fuse, "true >/dev/fuse", "--engine", engine), "Operation not permitted")
	}
	h.Contains(run(1, "", "mknod /dev/fuse c 10 229; true </dev/fuse"), "Operation not permitted")
}
