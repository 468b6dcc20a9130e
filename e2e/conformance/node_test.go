//go:build conformance

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// This file boots a node as most are: systemd, cgroup v2 alone, and a security module. The tests of
// node_guest_test.go then run in it.

// TestNodeWithAppArmor runs containerd with the shim, podman with podinit-oci, and podinit's own pods.
func TestNodeWithAppArmor(t *testing.T) { onNode(t, appArmor) }

// TestNodeWithSELinux does the same under the enforcing policy of testdata/node/policy.conf.
func TestNodeWithSELinux(t *testing.T) { onNode(t, seLinux) }

// nodeTree copies programs to $1/system, with what they link to.
const nodeTree = `
mkdir -p "$1/system/usr/bin" && cd "$1" && shift
for program; do
	cp -L --parents $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*') system 2>/dev/null || :
	case $program in
	/lib/* | /usr/lib/* | /sbin/*) cp -L --parents "$program" system ;;
	*) cp -L "$program" system/usr/bin ;;
	esac
done`

func onNode(t *testing.T, module securityModule) {
	if os.Getenv("IN_GUEST") != "" {
		testNode(t, module)
		return
	}
	podtest.Need(t, "qemu-system-x86_64", "cpio", "/lib/systemd/systemd", "dbus-daemon", "ctr", "podman", "conmon",
		"/usr/lib/cni/ptp", "/sbin/apparmor_parser", "checkpolicy")
	tree := t.TempDir()
	self, err := os.Executable()
	must(t, err)
	node.Run(t, "sh", "-ec", nodeTree, "sh", tree, podtest.Binary(t), node.Fetch(t, "containerd")+"/containerd",
		"/lib/systemd/systemd", "/bin/systemctl", "/usr/bin/dbus-daemon", "/usr/bin/ctr", "/usr/bin/podman",
		"/usr/bin/conmon", "/sbin/apparmor_parser", "/usr/lib/cni/ptp", "/usr/lib/cni/host-local", "/usr/lib/cni/loopback",
	).Exits(0)
	node.Run(t, "cp", "-a", "testdata/node/boot.sh", tree).Exits(0)
	for name, from := range map[string]string{
		"conformance.test": self,
		"busybox.tar":      node.Busybox(t).Archive(t),
		"pause.tar":        node.Pause(t).Archive(t),
	} {
		node.Run(t, "cp", from, filepath.Join(tree, name)).Exits(0)
	}
	var categories strings.Builder
	for i := range 1024 {
		fmt.Fprintf(&categories, "category c%d;\n", i)
	}
	for name, text := range map[string]string{
		"policy.conf":     strings.Replace(read(t, "testdata/node/policy.conf"), "CATEGORIES", categories.String(), 1),
		"containerd.toml": fmt.Sprintf(nodeContainerd, module == seLinux) + node.ShimConfig(t),
		"containers.conf": nodePodman,
	} {
		must(t, os.WriteFile(filepath.Join(tree, name), []byte(text), 0o644))
	}
	node.Run(t, "checkpolicy", "-M", "-U", "allow", "-o", tree+"/policy", tree+"/policy.conf").Exits(0)

	pattern := strings.TrimSuffix("^"+t.Name()+"/"+os.Getenv("FOCUS"), "/")
	vm := exec.Command(podtest.Project(t, "scripts/vm.sh"), tree, "sh /files/boot.sh '"+pattern+"'")
	vm.Env = append(os.Environ(), "VM_MODULES=veth loop", "VM_TIMEOUT=1500", "VM_APPEND=lsm="+string(module))
	out, err := vm.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("in the guest: %v\n%s", err, out)
	}
	t.Logf("in the guest:\n%s", out)
}

const nodeContainerd = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
enable_selinux = %t
cni = {bin_dir = "/usr/lib/cni"}
`

const nodePodman = `[containers]
log_driver = "k8s-file"
[network]
network_backend = "cni"
network_config_dir = "/var/tmp/podman-networks"
[engine]
runtime = "podinit"
cgroup_manager = "systemd"
events_logger = "file"
[engine.runtimes]
podinit = ["/usr/bin/podinit-oci"]
`
