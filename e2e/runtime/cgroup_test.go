package runtime

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/opencontainers/runc/types"
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/podtest"
)

func TestUnderCgroupV2(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "qemu-system-x86_64", "cpio", "/lib/systemd/systemd")
	if goruntime.GOARCH != "amd64" {
		podtest.Missing(t, "an x86-64 machine")
	}
	tree := t.TempDir()
	build := exec.Command("go", "test", "-c", "-ldflags=-s", "-o", filepath.Join(tree, "runtime.test"), ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{
		build,
		exec.Command("cp", "-a", podtest.Binary(t), podtest.Binary(t)+"-oci", podtest.Rootfs(t), "testdata/systemd.sh",
			tree),
		exec.Command("sh", "-c", `mkdir "$2" && cp -L --parents $1 $(ldd $1 | grep -o '/[^ ]*' | grep -v ':$') "$2"`,
			"sh", "/lib/systemd/systemd", tree+"/system"),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	// Each start of podinit is slow there. The engines differ only in how they make the cgroup.
	out, err := exec.Command(podtest.Project(t, "scripts/vm.sh"), tree, `
		echo 1 >/proc/sys/fs/suid_dumpable && mkdir -p /sys/fs/cgroup/slice/shell && echo $$ >/sys/fs/cgroup/slice/shell/cgroup.procs &&
		CI=true IN_SANDBOX=1 `+podtest.FilesVariable+`=/files /files/runtime.test -test.v -test.run '^TestCgroup.*/fast|^TestCgroupLimits|^TestAWaitingProcessIsClosed' &&
		sh /files/systemd.sh boot`).CombinedOutput()
	for _, want := range []string{
		"--- PASS: TestCgroupLimits/libcontainer", "--- PASS: TestCgroupPause/fast",
		"--- PASS: TestAWaitingProcessIsClosed",
		"systemd: 33554432 MemoryMax=33554432 1\nsystemd: the scope is gone\n",
	} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("%v, and want %q in\n%s", err, want, out)
		}
	}
}

// limits gives the memory limit, the CPU quota and period, the CPUs and the pids limit.
func (b *box) limits() string {
	files := "memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us cpuset/cpuset.cpus pids/pids.max"
	if onlyCgroupV2() {
		files = "memory.max cpu.max cpuset.cpus pids.max"
	}
	return b.inside("cd /sys/fs/cgroup; echo $(cat " + files + ")")
}

func TestCgroupLimits(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		r := b.Linux.Resources
		r.Memory, r.Pids = &specs.LinuxMemory{Limit: new(int64(64 << 20))}, &specs.LinuxPids{Limit: new(int64(77))}
		r.CPU = &specs.LinuxCPU{Quota: new(int64(150_000)), Period: new(uint64(200_000)), Cpus: "0"}
		b.start()
		b.equal(b.limits(), "67108864 150000 200000 0 77\n")
		b.contains(
			b.inside(
				`mknod /dev/kmsg c 1 11; head -c1 /dev/kmsg; head -c1 /dev/zero | wc -c; cut -d: -f3 /proc/self/cgroup | sort -u`,
			),
			"Operation not permitted\n1\n/\n",
		)

		b.do("update", "--memory", "48m", "--cpu-quota", "180000", b.id)
		cmd := b.command("update", "--resources", "-", b.id)
		cmd.Stdin = strings.NewReader(`{"pids": {"limit": 88}, "cpu": {"period": 0}}`)
		b.expect(0, cmd)
		b.refuses("cpu", "update", "--memory", "32m", "--pids-limit", "5", "--cpu-quota", "1", b.id)
		b.equal(b.limits(), "50331648 180000 200000 0 88\n")
		stats := decode[struct{ Data types.Stats }](b, b.do("events", "--stats", b.id)).Data
		b.equal(fmt.Sprint(stats.Memory.Usage.Limit, stats.Pids.Limit, stats.CPU.Usage.Total > 0), "50331648 88 true")
		b.do("delete", "--force", b.id)
		b.leftNothing()
	})
}

func TestCgroupPause(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.shell(`trap 'echo >/v/signalled' USR1; echo >/v/up; while :; do sleep .05; done`)
		b.start()
		b.awaitFile("v/up")
		b.do("pause", b.id)
		b.do("kill", b.id, "USR1")
		b.is("paused")
		b.refuses("paused", "exec", b.id, "true")
		b.refuses("paused", "delete", b.id)
		b.equal(b.read("v/signalled"), "")
		b.do("resume", b.id)
		b.awaitFile("v/signalled")
		b.do("pause", b.id)
		b.do("kill", b.id, "9")
		b.awaitEnd()
		b.do("delete", b.id)
		b.start()
		b.do("pause", b.id)
		b.do("delete", "--force", b.id)
		b.leftNothing()
	})
}

func TestCgroupHoldsAllWithoutAPidNamespace(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.without("pid")
		b.shell(`setsid sh -c 'trap "echo >/v/signalled" TERM; echo >/v/up; while :; do sleep 1; done' &`)
		b.start()
		b.awaitFile("v/up")
		b.awaitEnd()
		b.refuses("container not running", "kill", b.id)
		b.do("kill", "--all", b.id, "TERM")
		b.awaitFile("v/signalled")
		b.do("delete", b.id)
		b.leftNothing()
	})
}

func TestCgroupPathMayBeRelative(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.without("cgroup")
		b.Linux.CgroupsPath = ""
		want := "/" + b.id + "\n"
		if onlyCgroupV2() {
			own, err := os.ReadFile("/proc/self/cgroup")
			b.must(err)
			// All of the hierarchy shows, so the path leads to the container's cgroup.
			want = filepath.Join(filepath.Dir(string(own[len("0::"):])), b.id) + "\n"
			b.run("test -d /sys/fs/cgroup" + want)
		}
		b.equal(b.run("cut -d: -f3 /proc/self/cgroup | sort -u"), want)
	})
}

func TestCgroupWithChildrenTakesAnExec(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Mounts[5].Options = nil
		b.shell(`cd /sys/fs/cgroup; [ ! -d pids ] || cd pids; mkdir inner && echo 1 >inner/cgroup.procs &&
			{ [ -e tasks ] || echo +memory >cgroup.subtree_control; } && echo >/v/up && exec sleep 999`)
		b.start()
		b.awaitFile("v/up")
		b.equal(b.inside("echo in"), "in\n")
		b.do("delete", "--force", b.id)
		b.leftNothing()
	})
}

func TestEventsTellOfAnOOMKill(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Linux.Resources.Memory = &specs.LinuxMemory{Limit: new(int64(32 << 20)), Swap: new(int64(32 << 20))}
		b.shell("until [ -e /v/go ]; do sleep .05; done; exec payload eat 200")
		b.start()
		cmd := b.command("events", "--interval", "1h", b.id)
		pipe, err := cmd.StdoutPipe()
		b.must(err, cmd.Start())
		var kinds []string
		for lines := bufio.NewScanner(pipe); lines.Scan(); b.write("v/go", "") {
			kinds = append(kinds, decode[types.Event](b, lines.Text()).Type)
		}
		b.must(cmd.Wait())
		b.contains(strings.Join(kinds, " "), "stats oom")
	})
}

func TestCgroupV1SettingIsEnforcedOrNamed(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Linux.Resources.Memory = &specs.LinuxMemory{Swappiness: new(uint64(17))}
		want := "17\n"
		if onlyCgroupV2() {
			want = "linux.resources.memory.swappiness has no effect"
		}
		b.contains(b.run("cat /sys/fs/cgroup/memory/memory.swappiness; :"), want)
	})
}
