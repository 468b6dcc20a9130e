package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// firstID is the host's id for the root of a box that is mapped.
const firstID = 100000

// mapIDs gives the box a user namespace, and its root the top of the rootfs.
func (b *box) mapIDs() {
	ids := []specs.LinuxIDMapping{{HostID: firstID, Size: 65536}}
	b.Linux.Namespaces = append(b.Linux.Namespaces, specs.LinuxNamespace{Type: "user"})
	b.Linux.UIDMappings, b.Linux.GIDMappings = ids, ids
	b.must(os.Chown(b.path("rootfs"), firstID, firstID))
}

func (b *box) grant(capability string) {
	c := b.Process.Capabilities
	c.Bounding = append(c.Bounding, capability)
	c.Effective, c.Permitted = c.Bounding, c.Bounding
}

func TestAUserNamespaceOwnsTheOthers(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		b.mapIDs()
		b.grant("CAP_SYS_ADMIN")
		b.grant("CAP_NET_ADMIN")
		b.Linux.Seccomp = nil
		b.Linux.Sysctl = map[string]string{"kernel.shmmni": "77", "net.ipv4.ping_group_range": "0 5"}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.start()))
		b.must(err)
		b.contains(string(status), "Uid:\t100000\t100000\t100000\t100000")
		b.equal(b.inside(`echo $(cat /proc/self/uid_map /proc/sys/kernel/shmmni /proc/sys/net/ipv4/ping_group_range)
			hostname other && ip link set lo mtu 1500 && mount -t tmpfs own /v && mount -t proc own /v &&
			stat -c %u /dev /dev/mqueue /dev/pts/ptmx /v/1 /bin/busybox | xargs`),
			"0 100000 65536 77 0 5\n0 0 0 0 65534\n")
		script := "echo $(id -u) $(id -g) $(hostname)"
		if engine == fast {
			// libcontainer cannot give a pipe of the host's root to a user of the namespace.
			script += " >/dev/stdout"
		}
		b.equal(b.do("exec", "--user", "7:8", b.id, "sh", "-c", script), "7 8 other\n")
		b.do("delete", "--force", b.id)
		b.leftNothing()
	})
}

func TestAUserNamespaceIsJoined(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		b.mapIDs()
		first := b.start()
		second := newBox(b.T, engine)
		second.mapIDs()
		second.Linux.UIDMappings, second.Linux.GIDMappings = nil, nil
		for i, n := range second.Linux.Namespaces {
			if name := map[specs.LinuxNamespaceType]string{"user": "user", "network": "net", "pid": "pid"}[n.Type]; name != "" {
				second.Linux.Namespaces[i].Path = fmt.Sprintf("/proc/%d/ns/%s", first, name)
			}
		}
		const script = "for kind in user net pid; do readlink /proc/self/ns/$kind; done; cat /proc/1/comm; id -u"
		b.equal(second.run(script), b.inside(script))
	})
}

func TestAMountIsMappedToTheContainersIDs(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.mapIDs()
		mapped := mount("/mapped", "bind", b.nested("source", 0), "rbind,ridmap")
		mapped.UIDMappings, mapped.GIDMappings = b.Linux.UIDMappings, b.Linux.GIDMappings
		b.Mounts = append(b.Mounts, mapped, mount("/mapped/made", "tmpfs", "tmpfs", "uid=3,gid=4"))
		b.equal(b.run("touch /mapped/inner/new /v/new; stat -c %u:%g /mapped /mapped/inner /mapped/made /v | xargs"),
			"0:0 0:0 3:4 65534:65534\n")
		owners, err := exec.Command("stat", "-c", "%u", b.path("source/inner/new"), b.path("source/made"), b.path("v/new")).Output()
		b.must(err)
		b.equal(string(owners), "0\n0\n100000\n")
	})
}

// The fast engine mounts as the host's root, which could make a mount point anywhere.
func TestNoMountPointIsMadeBeyondAUserNamespacesRights(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.mapIDs()
		b.must(os.Chmod(b.path("v"), 0o755), os.Symlink("/v", b.path("rootfs/link")))
		b.Mounts = append(b.Mounts, mount("/link/file", "bind", b.write("file", ""), "bind"))
		b.save()
		b.refuses("permission denied", "run", b.id)
		if made, _ := os.ReadDir(b.path("v")); len(made) > 0 {
			b.Errorf("the host's directory has gained %v", made)
		}
		b.leftNothing()
	})
}

func TestAnUnmappedIDIsNamed(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.mapIDs()
	b.start()
	b.refuses("no mapping for gid 70000", "exec", "--user", "1:70000", b.id, "true")
	b.do("delete", "--force", b.id)
	b.Process.User.UID = 70000
	b.save()
	b.refuses("no mapping for uid 70000", "run", b.id)
	b.leftNothing()
}
