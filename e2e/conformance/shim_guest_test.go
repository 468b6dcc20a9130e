//go:build conformance

package conformance

import (
	"os/exec"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// guestScript has a container lose a process for memory, and live on.
const guestScript = `
cp -alf /files/system/. / && ln -s podinit /files/containerd-shim-podinit-v2 || exit
export PATH=/files:/usr/bin:$PATH
printf 'version = 3\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/config.toml
containerd -c /config.toml >/containerd.log 2>&1 &
until ctr version >/dev/null 2>&1; do sleep 1; done
ctr events >/events &
ctr run -d --runtime io.containerd.podinit.v2 --memory-limit 33554432 --rootfs /files/rootfs box /bin/sleep 999 || exit
ctr task exec --exec-id hog box /bin/dd if=/dev/zero of=/dev/null bs=64M
echo "the hog: $?"
until grep -q /tasks/oom /events; do sleep 1; done
ctr task metrics --format json box
ctr task pause box && ctr task ls && ctr task rm -f box && echo "left: $(ls /sys/fs/cgroup/default | grep -c box)"`

// TestShimUnderCgroupV2 is for what differs there: statistics, OOM events and the freezer.
func TestShimUnderCgroupV2(t *testing.T) {
	podtest.Need(t, "qemu-system-x86_64", "cpio", "ctr")
	tree := t.TempDir()
	node.Run(t, "cp", "-a", podtest.Binary(t), podtest.Rootfs(t), node.Fetch(t, "containerd")+"/containerd", tree).Exits(0)
	node.Run(t, "sh", "-c", `mkdir "$1" && cp -L --parents /usr/bin/ctr $(ldd /usr/bin/ctr | grep -o '/[^ ]*') "$1"`,
		"sh", tree+"/system").Exits(0)
	out, err := exec.Command(podtest.Project(t, "scripts/vm.sh"), tree, guestScript).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	expect(t, string(out), "the hog: 137", `"usage_limit": 33554432`, `"usage_usec": `, `"anon": `, `"oom_kill": 1`,
		"PAUSED", "left: 0")
}
