package runtime

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// setting reads a file of the container's cgroup from outside, where no limit can get in the way.
func (b *box) setting(v1, v2 string) string {
	b.Helper()
	name := filepath.Join("/sys/fs/cgroup", filepath.Dir(v1), b.Linux.CgroupsPath, filepath.Base(v1))
	if onlyCgroupV2() {
		name = filepath.Join("/sys/fs/cgroup", b.Linux.CgroupsPath, v2)
	}
	text, err := os.ReadFile(name)
	b.must(err)
	return strings.TrimSpace(string(text))
}

func (b *box) pidsLimit() string   { return b.setting("pids/pids.max", "pids.max") }
func (b *box) memoryLimit() string { return b.setting("memory/memory.limit_in_bytes", "memory.max") }

func (b *box) update(resources string) {
	b.Helper()
	b.do("update", "--resources", b.write("update.json", resources), b.id)
}

// runtime-spec 1.3 made 0 a limit (config-linux.md, "PIDs"), which runc 1.4 writes as 1. runc 1.1
// and crun 1.27 pass over it in an older bundle, in create and in update.
func TestCgroupPidsLimitOfZeroGoesByTheVersion(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		for _, c := range []struct{ version, created, updated string }{
			{"1.0.2-dev", "max", "50"},
			{"1.3.0", "1", "1"},
		} {
			b.Version = c.version
			b.Linux.Resources.Pids = &specs.LinuxPids{Limit: new(int64(0))}
			b.create()
			b.equal(b.pidsLimit(), c.created)
			b.do("update", "--pids-limit", "50", b.id)
			b.update(`{"pids": {}}`)
			b.equal(b.pidsLimit(), "50")
			b.update(`{"pids": {"limit": 0}}`)
			b.equal(b.pidsLimit(), c.updated)
			b.update(`{"pids": {"limit": -1}}`)
			b.equal(b.pidsLimit(), "max")
			b.do("delete", "--force", b.id)
		}
	})
}

// runc takes a zero in an update to leave the limit alone. It is then still the one to go back to.
func TestCgroupKeepsItsLimitsAfterZerosAndAFailedUpdate(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		r := b.Linux.Resources
		r.Memory = &specs.LinuxMemory{Limit: new(int64(64 << 20)), Swap: new(int64(64 << 20))}
		r.CPU = &specs.LinuxCPU{Shares: new(uint64(512))}
		b.create()
		weight := func() string { return b.setting("cpu/cpu.shares", "cpu.weight") }
		before := weight()
		b.update(`{"memory": {"limit": 0, "reservation": 0}, "cpu": {"shares": 0, "quota": 0, "period": 0}}`)
		b.update(`{"memory": {"swap": 0}}`)
		b.refuses(
			"cpu",
			"update",
			"--memory",
			"32m",
			"--memory-swap",
			"32m",
			"--cpu-share",
			"8",
			"--cpu-quota",
			"1",
			b.id,
		)
		b.equal(b.memoryLimit(), "67108864")
		b.equal(weight(), before)
	})
}

// The specification lets a caller make the cgroup. As under runc, the bundle's limits and
// device rules replace those that it has, and its other limits stay.
func TestCgroupThatExistsIsTakenOver(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		r := b.Linux.Resources
		r.Memory = &specs.LinuxMemory{Limit: new(int64(32 << 20)), Swap: new(int64(32 << 20))}
		r.Pids = &specs.LinuxPids{Limit: new(int64(77))}
		b.shell("true")
		b.start()
		b.awaitEnd()
		// The runtime forgets the container, and so leaves its cgroup.
		b.must(os.RemoveAll(b.path("state")))

		r.Memory = &specs.LinuxMemory{Limit: new(int64(64 << 20)), Swap: new(int64(64 << 20))}
		r.Pids = nil
		r.Devices = append(
			r.Devices,
			specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: new(int64(60)), Access: "r"},
		)
		b.Linux.Devices = []specs.LinuxDevice{
			{Path: "/dev/allowed", Type: "c", Major: 60},
			{Path: "/dev/denied", Type: "c", Major: 61},
		}
		b.shell("sleep 999")
		b.start()
		b.equal(b.memoryLimit()+" "+b.pidsLimit(), "67108864 77")
		// No driver has these numbers, so an open that is allowed fails later, and otherwise.
		b.contains(b.inside("cat /dev/allowed /dev/denied; :"),
			"'/dev/allowed': No such device or address",
			"'/dev/denied': Operation not permitted")
		b.do("delete", "--force", b.id)
		b.leftNothing()
	})
}
