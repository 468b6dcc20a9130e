package machine

import (
	"fmt"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

const (
	controlPort = " -device virtio-serial-pci -chardev socket,id=control,path=control.sock,server=on,wait=off " +
		"-device virtserialport,chardev=control,name=podinit "
	stateDisk = " -drive file=state.img,format=raw,if=virtio "

	applianceSettings = " --set mode=appliance --set mount=/dev/vda:/var/lib/podinit --set control=podinit " +
		"--set modules=virtio_pci,virtio_blk,virtio_console "
)

// tryHost runs `podinit --host`, and returns its stdout and stderr together.
func (v *vm) tryHost(stdin string, words ...string) (output string, code int) {
	cmd := v.command(append([]string{podtest.Binary(v), "--host", "unix:control.sock"}, words...)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// host is for a command that must succeed.
func (v *vm) host(words string, more ...string) string {
	v.Helper()
	output, code := v.tryHost("", append(strings.Fields(words), more...)...)
	if code != 0 {
		v.Fatalf("%s %q exited with %d:\n%s\n%s", words, more, code, output, v.read("console"))
	}
	return output
}

func (v *vm) blankDisk() { v.run("truncate", "-s", "96M", "state.img") }

const intruderPod = `
name: box
volumes: [{name: dev, hostPath: {path: /dev}}, {name: init, hostPath: {path: /init}}]
apps:
  - name: intruder
    rootfs: fs
    securityContext: {privileged: true, seccompProfile: {type: Unconfined}}
    volumeMounts: [{name: dev, mountPath: /host}, {name: init, mountPath: /podinit}]
    command: [sh, -c, 'echo version %s; exec sleep 999']
`

func TestAnApplianceAnswersItsHostAndNoApp(t *testing.T) {
	v := newVM(t)
	v.write("box/pod.yaml", fmt.Sprintf(intruderPod, "one"))
	v.run("mv", "fs", "box")
	v.pack("box/pod.yaml --set control=vsock --set modules=vsock_loopback" + applianceSettings)
	v.blankDisk()
	v.boot("", stateDisk+controlPort).awaitConsole("/dev/vda is blank; making ext4", "the appliance is up")

	v.write("box/pod.yaml", fmt.Sprintf(intruderPod, "two"))
	v.contains(v.host("apply box/pod.yaml"), "pod/box configured: intruder restarted")
	// This app has the machine's network, its devices and every capability.
	const attempts = "cat; cat /host/vport*; for cid in 1 2; do /podinit --host vsock:$cid ps; done; exit 7"
	output, code := v.tryHost("typed\n", "exec", "-i", "box", "--", "sh", "-c", attempts)
	v.contains(output, "typed\n", "Device or resource busy",
		"vsock:1: the machine has closed the connection", "vsock:2: the machine has closed the connection")
	v.equal(fmt.Sprint(code), "7")

	v.host("stop --machine")
	v.ends(0, poweredOff)
	v.contains(v.onDisk("state", "pods/box/record/intruder.log"), "version one", "version two")
}

func TestAnApplicationIsAJobThatItsHostCanStop(t *testing.T) {
	v := newVM(t)
	v.write("app/web.yaml", `
kind: Service
apiVersion: v1
metadata: {name: front}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
kind: Pod
apiVersion: v1
metadata: {name: web, labels: {app: web}}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: web, image: base, command: [httpd, -f, -p, "8080", -h, /]}]
`)
	v.write("app/client.yaml", `apps: [{name: client, image: base,
  command: [sh, -c, 'until wget -qO- front/page; do sleep 1; done; echo "with $WORD"; exit 3']}]`)
	v.write("fs/page", "served by name\n")
	v.write("words.env", `WORD='a "$ecret"'`)
	v.pack("app --image base=fs --env-file words.env --set control=podinit --set modules=virtio_pci,virtio_console")
	v.boot("podinit.result=/dev/ttyS1", controlPort).awaitConsole("served by name", `with a "$ecret"`)
	v.host("stop web")
	v.ends(3, poweredOff)
	v.contains(v.read("serial"), `"kind":"List","status":{"exitCode":3}`, `"name":"client"`, `"name":"web"`)
}

func TestCommandsThatAreNotForAMachineAreRefused(t *testing.T) {
	v := newVM(t)
	for words, want := range map[string]string{
		"status":                     "--host unix:control.sock: no such file or directory; is the machine running?",
		"run pod.yaml":               "use `podinit --host ADDRESS apply`",
		"volume export data out.tar": "takes no file there",
		"image import a.tar":         "takes no file there",
		"down ./k8s":                 "takes no file there",
		"stop --machine web":         "takes no target",
		"apply nosuch.yaml":          "cannot read the manifest nosuch.yaml",
		"logs --tail many":           "is neither a number nor all",
	} {
		output, code := v.tryHost("", strings.Fields(words)...)
		v.contains(output, want)
		v.equal(fmt.Sprint(words, code), words+"125")
	}
}
