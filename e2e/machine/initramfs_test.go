package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestSameInputGivesTheSameBytesFromAnyFolder(t *testing.T) {
	v := newVM(t)
	var sums []string
	for _, dir := range []string{"one", "deeper/two"} {
		v.writeJob(dir)
		v.run("find", dir, "-exec", "touch", "-h", "-d", fmt.Sprint("@", len(dir)), "{}", "+")
		v.pack(dir + "/pod/pod.yaml --image tools:1=oci:" + dir + "/layout --set modules=virtiofs --grace 5 --hold")
		sums = append(sums, v.run("sha256sum", "initramfs"))
		v.must(os.RemoveAll(v.path("state")))
	}
	v.equal(sums[0], sums[1])

	v.run("sh", "-c", "mkdir root && cpio --quiet -idD root <initramfs")
	v.contains(v.read("root/etc/podinit/machine.yaml"), `"/pod/pod/pod.yaml"`, `"--grace=5"`, `"--hold=true"`)
	v.equal(v.read("root/pod/pod/pod.yaml"), jobPod)
	modules := v.run("find", "root/lib/modules", "-name", "*.ko*", "-printf", "%f\n")
	v.contains(modules, "virtiofs.ko", "fuse.ko", "overlay.ko")
	if strings.Contains(modules, "virtio_net") {
		t.Errorf("modules that nobody asked for:\n%s", modules)
	}
}

func TestAbsoluteHostPathIsTheMachinesAndIsNotPacked(t *testing.T) {
	v := newVM(t)
	v.write("private/key", "for this host alone")
	v.write("pod.yaml", fmt.Sprintf("volumes: [{name: v, hostPath: {path: %s}}]\n"+
		"apps: [{name: a, command: [sh]}, {name: b, rootfs: %s, command: [sh]}]", v.path("private"), v.path("fs")))
	out, err := v.command(podtest.Binary(t), "initramfs", "pod.yaml", "--out", "initramfs").CombinedOutput()
	v.must(err)
	v.contains(string(out), `volume "v": the machine has no `+v.path("private"),
		`app "a" runs in the machine's own root, which has no sh`)
	list := v.run("cpio", "--quiet", "-tF", "initramfs")
	v.contains(list, v.path("fs/bin/busybox")[1:])
	if strings.Contains(list, "private") {
		t.Errorf("the host's folder was packed:\n%s", list)
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	v := newVM(t)
	v.write("pod.yaml", "apps: [{name: a, rootfs: fs, command: [sh]}]")
	v.write("broken.yaml", "apps: [{name: a, comand: [sh]}]")
	v.write("lost.yaml", "apps: [{name: a, rootfs: nowhere, command: [sh]}]")
	v.write("image.yaml", "apps: [{name: a, image: x, command: [sh]}]")
	v.write("new.podinit-image", `{"version": 2}`)
	foreign := []byte(v.read("fs/bin/busybox"))
	foreign[18] = 183 // EM_AARCH64
	v.write("foreign", string(foreign))
	modules := " --kernel-modules " + v.kernelFile("lib/modules/*")
	for args, want := range map[string]string{
		"":                                  "needs a manifest and --out FILE",
		"broken.yaml":                       "broken.yaml:1:18",
		"lost.yaml":                         `app "a": rootfs: ` + v.path("nowhere") + ": no such file",
		"pod.yaml --set end=halt":           "--set end=halt: must be poweroff or reboot",
		"pod.yaml --set modules=virtio_blk": "--kernel-modules: is needed for the modules virtio_blk",
		"pod.yaml --set modules=nosuch" + modules:           "module nosuch is not in",
		"pod.yaml --kernel-modules fs":                      "name a directory such as /lib/modules/RELEASE",
		"pod.yaml --init foreign" + modules:                 "this kernel is for another processor",
		"pod.yaml --init /bin/sh":                           "needs shared libraries",
		"pod.yaml --init pod.yaml":                          "is not a 64-bit Linux program",
		"pod.yaml --add fs":                                 "must be SOURCE:/PATH",
		"pod.yaml --add pod.yaml:/etc":                      "/etc would be both a file and a directory",
		"pod.yaml --add pod.yaml:/etc/podinit/machine.yaml": "give its settings with --set",
		"pod.yaml --image y=fs":                             "no app has the image y",
		"image.yaml --image x=new.podinit-image":            "use a newer podinit",
	} {
		cmd := v.command(podtest.Binary(t), "initramfs", "--out", "written")
		cmd.Args = append(cmd.Args, strings.Fields(args)...)
		out, _ := cmd.CombinedOutput()
		v.contains(string(out), want)
		left, _ := filepath.Glob(v.path("*written*"))
		v.equal(fmt.Sprint(args, cmd.ProcessState.ExitCode(), left), args+"125 []")
	}
}

func TestAMissingDriverIsNamed(t *testing.T) {
	v := newVM(t)
	v.write("pod.yaml", "apps: [{name: a, rootfs: fs, command: [sh]}]")
	modules := "--kernel-modules=" + v.kernelFile("lib/modules/*")
	named := regexp.MustCompile(`such as (\w+)|built in: ([\w, ]+)`)
	// This kernel has ext4 and nvme built in.
	for settings, want := range map[string]string{
		"mount=/dev/vda:/d": "virtio_blk virtio_pci",
		"mount=/dev/vda:/d:xfs modules=virtio_blk,virtio_mmio":  "xfs",
		"mount=LABEL=d:/d modules=virtio_blk":                   "virtio_pci",
		"mount=/dev/nvme0n1:/d mount=tmpfs:/t:tmpfs ip=off":     "",
		"mount=code:/d:virtiofs result=port modules=virtio_pci": "virtiofs virtio_console",
		"ip=dhcp control=vsock watchdog=20 modules=virtio_pci":  "virtio_net vmw_vsock_virtio_transport i6300esb",
		"control=vsock watchdog=20 modules=hv_sock,softdog":     "",
		"ip=dhcp modules=ena":                                   "",
		"ip=dhcp no-modules":                                    "virtio_net, virtio_pci",
	} {
		cmd := v.command(podtest.Binary(t), "initramfs", "pod.yaml", "--out", os.DevNull, modules)
		for setting := range strings.FieldsSeq(settings) {
			if cmd.Args = append(cmd.Args, "--set="+setting); setting == "no-modules" {
				cmd.Args[len(cmd.Args)-1] = "--kernel-modules="
			}
		}
		out, err := cmd.CombinedOutput()
		var got []string
		for _, match := range named.FindAllStringSubmatch(string(out), -1) {
			got = append(got, match[1]+match[2])
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: want %q, got %v:\n%s", settings, want, err, out)
		}
	}
}
