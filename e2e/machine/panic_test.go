//go:build stress

package machine

import (
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestFaultPanicInMachine(t *testing.T) {
	v := newVM(t)
	v.write("pod.yaml", `
volumes: [{name: data, hostPath: {path: /data}}]
apps: [{name: panic, volumeMounts: [{name: data, mountPath: /data}], command: [sh, -c, 'echo saved >/data/f; exit 1']}]
`)
	v.run(append([]string{podtest.Instrumented(t), "initramfs", "--kernel-modules", v.kernelFile("lib/modules/*")},
		strings.Fields("pod.yaml --out initramfs --add fs:/ --set mount=/dev/nvme0n1:/data "+
			"--set result=/dev/ttyS1 --set end=reboot")...)...)
	const message = "PID 1 crashed with exit code 2"
	v.contains(v.boot("", v.disk("data", "nvme")).ends(125, rebooted), "panic: injected", message)
	v.equal(v.onDisk("data", "f"), "saved\n")
	v.contains(v.result(v.read("serial"), 125).Message, message)
}
