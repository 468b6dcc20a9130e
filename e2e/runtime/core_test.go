package runtime

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/podtest"
)

// useCoreAlone switches to the file that has no full program to hand over to.
func (b *box) useCoreAlone() {
	core := filepath.Join(podtest.Files(b.T), "podinit-core")
	b.program = slices.Concat([]string{core, "oci"}, b.program[1:])
}

func TestTheCoreAloneRunsAUsualBundle(t *testing.T) {
	t.Parallel()
	b := newBox(t, "auto")
	b.useCoreAlone()
	r := b.Linux.Resources
	r.Memory = &specs.LinuxMemory{Limit: new(int64(64 << 20)), Swap: new(int64(64 << 20))}
	r.CPU = &specs.LinuxCPU{Shares: new(uint64(2)), Quota: new(int64(150_000)), Period: new(uint64(200_000)), Cpus: "0"}
	r.Pids = &specs.LinuxPids{Limit: new(int64(77))}
	b.start()
	b.equal(b.limits(), "67108864 150000 200000 0 77\n")
	b.do("pause", b.id)
	b.is("paused")
	b.do("resume", b.id)
	b.equal(b.do("list", "-q"), b.id+"\n")
	b.refuses("`podinit-oci update` needs the full podinit", "update", "--memory", "32m", b.id)
	b.do("kill", b.id, "KILL")
	b.awaitEnd()
	b.do("delete", b.id)
	b.leftNothing()
}

func TestTheCoreAloneNamesWhatItLacks(t *testing.T) {
	t.Parallel()
	b := newBox(t, "auto")
	b.useCoreAlone()
	b.save()
	b.refuses("the libcontainer engine, for --no-pivot, needs the full podinit", "run", "--no-pivot", b.id)
	b.Linux.Resources.CPU = &specs.LinuxCPU{Idle: new(int64(1))}
	b.save()
	b.refuses("linux.resources.cpu needs the full podinit", "create", b.id)
	b.leftNothing()
}

func TestTheCoreAloneStartsAndDeletesLibcontainersContainer(t *testing.T) {
	t.Parallel()
	b := newBox(t, libcontainer)
	b.shell("echo >/v/up; sleep 999")
	b.create()
	b.useCoreAlone()
	b.do("start", b.id)
	b.awaitFile("v/up")
	b.is("running")
	b.refuses("needs the full podinit", "exec", b.id, "true")
	b.do("delete", "--force", b.id)
	b.leftNothing()
}

// The full program starts from the beginning, so the core must have left all as it found it.
func TestAHandOverLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	b := newBox(t, libcontainer)
	b.Process.User.Username = "someone"
	b.shell("cat")
	b.save()
	cmd := b.command("run", "--bundle", filepath.Base(b.dir), b.id)
	cmd.Dir = filepath.Dir(b.dir)
	cmd.Stdin = strings.NewReader("from stdin\n")
	output := b.expect(0, cmd)
	b.contains(output, "from stdin\n")
	if count := strings.Count(output, "process.user.username"); count != 1 {
		t.Errorf("the warning came %d times:\n%s", count, output)
	}

	b.shell("sleep 999")
	b.start()
	cmd = b.command("exec", "--process", "-", b.id)
	cmd.Stdin = strings.NewReader(
		`{"args": ["sh", "-c", "env | grep -c PODINIT; :"], "cwd": "/", "env": ["PATH=/bin"]}`,
	)
	b.equal(b.expect(0, cmd), "0\n")
}

func TestCgroupRareLimitsKeepTheFastEngine(t *testing.T) {
	t.Parallel()
	t.Run(fast, func(t *testing.T) {
		b := newBox(t, "auto")
		b.program = append(b.program, "--debug")
		b.Linux.Devices = []specs.LinuxDevice{
			{Path: "/dev/allowed", Type: "c", Major: 60, Minor: 1},
			{Path: "/dev/denied", Type: "c", Major: 60, Minor: 2},
		}
		b.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{
			{Allow: true, Access: "rwm"},
			{Type: "c", Major: new(int64(60)), Minor: new(int64(2)), Access: "r"},
		}
		// No driver has these numbers, so an open that is allowed fails later, and otherwise.
		b.contains(b.run("cat /dev/allowed /dev/denied; :"),
			"engine: fast",
			"limits: by runc's cgroup manager, for this bundle's linux.resources.devices",
			"'/dev/allowed': No such device or address",
			"'/dev/denied': Operation not permitted")
		b.leftNothing()
	})
}
