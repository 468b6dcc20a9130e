package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func TestIdsCannotBecomePaths(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.save()
	b.must(os.Mkdir(b.path("state"), 0o700), os.Mkdir(b.path("canary"), 0o755))
	for _, id := range []string{"../canary", "a/b", "..", ".", "", "a b", "é", strings.Repeat("a", 256)} {
		b.refuses("invalid container id", "create", id)
		b.refuses("invalid container id", "delete", "--force", id)
	}
	b.must(unix.Access(b.path("canary"), unix.F_OK))
	b.leftNothing()
}

// The test's own copy of podinit stands for the host's.
func TestTheBinaryCannotBeWrittenThroughAProcess(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.program[0] = b.path("bin/podinit-oci")
		b.must(os.Mkdir(b.path("bin"), 0o755), exec.Command("cp", podtest.Binary(b), b.program[0]).Run())
		var held []int
		hold := func(pid int) {
			exe, err := unix.Open(fmt.Sprintf("/proc/%d/exe", pid), unix.O_PATH|unix.O_CLOEXEC, 0)
			b.must(err)
			held = append(held, exe)
		}
		hold(b.create())
		b.do("start", b.id)

		// An image can make a process of exec's run podinit again. This one waits for its input.
		b.must(unix.Mkfifo(b.path("v/fifo"), 0o666))
		b.do("exec", "--detach", "--pid-file", "exec.pid", b.id, "/proc/self/exe", "validate", "/v/fifo")
		pid, err := strconv.Atoi(b.read("exec.pid"))
		b.must(err)
		hold(pid)
		b.do("delete", "--force", b.id)
		for _, exe := range held {
			if file, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", exe), os.O_WRONLY, 0); err == nil {
				b.Error("podinit's binary could be opened for writing", file.Close())
			}
		}
	})
}

func TestAWaitingProcessHoldsNothingOfTheHosts(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.Process.OOMScoreAdj = new(100)
	b.save()
	stray, err := os.Open(b.dir)
	b.must(err)
	cmd := b.command("create", b.id)
	cmd.ExtraFiles = []*os.File{stray}
	b.expect(0, cmd)
	proc := fmt.Sprintf("/proc/%d/", b.state().Pid)
	fds, _ := filepath.Glob(proc + "fd/*")
	var held []string
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); len(filepath.Base(fd)) > 1 || filepath.Base(fd) > "2" {
			held = append(held, filepath.Base(target))
		}
	}
	// Its link to create closes a moment after that has ended.
	b.equal(fmt.Sprint(slices.DeleteFunc(held, func(name string) bool {
		return name == "." || strings.HasPrefix(name, "socket:")
	})), "[start]")
	for _, way := range []string{"root", "cwd", "cwd/../.."} {
		b.must(unix.Access(proc+way+"/bin/payload", unix.F_OK))
	}
	var own, hosts unix.Stat_t
	b.must(unix.Stat(proc+"fd/0", &own), unix.Stat("/dev/null", &hosts))
	if own.Dev == hosts.Dev {
		t.Error("its stdin is the host's /dev/null")
	}
	// A process with the same ids and capabilities.
	b.equal(
		b.inside("for way in exe root cwd fd/0; do readlink /proc/1/$way; done; cat /proc/1/environ 2>/dev/null; :"),
		"",
	)
}

// A change of user sets the dumpable flag to fs.suid_dumpable, which is 1 under QEMU.
func TestAWaitingProcessIsClosedToItsUser(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.Process.User, b.Process.Capabilities = specs.User{UID: 1000, GID: 1000}, nil
	b.create()
	b.equal(b.inside("readlink /proc/self/root; readlink /proc/1/root; :"), "/\n")
}

// The nodes are the test's own, and stand for the host's /dev/null and /dev/zero.
func TestTheCallersFilesKeepTheirOwners(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.User = specs.User{UID: 1000, GID: 1000}
		b.must(unix.Mknod(b.path("null"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))),
			unix.Mknod(b.path("zero"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 5))))
		b.write("log", "")
		b.must(unix.Mkfifo(b.path("fifo"), 0o600))
		b.Mounts = append(b.Mounts, mount("/dev/bound", "bind", b.path("null"), "bind"))
		b.Linux.Devices = []specs.LinuxDevice{
			{Path: "/dev/bound", Type: "c", Major: 1, Minor: 3, UID: new(uint32(1000)), GID: new(uint32(1000))},
		}
		b.save()
		var files []*os.File
		for _, name := range []string{"null", "zero", "log", "fifo"} {
			file, err := os.OpenFile(b.path(name), os.O_RDWR, 0)
			b.must(err)
			files = append(files, file)
		}
		for i, cmd := range []*exec.Cmd{
			b.command("run", "--detach", b.id), b.command("exec", "--detach", b.id, "true"),
		} {
			cmd.Stdin, cmd.Stdout, cmd.Stderr = files[0], files[1], files[2+i]
			b.must(cmd.Run())
			b.equal(b.expect(0, exec.Command("stat", "-c", "%u:%g", b.path("null"), b.path("zero"), b.path("log"),
				b.path("fifo"))), "0:0\n0:0\n0:0\n0:0\n")
		}
	})
}

// raceStarts is how often a sibling gets to win a race. libcontainer's starts are slow.
func raceStarts(engine string) int {
	if engine == fast {
		return 40
	}
	return 10
}

func TestASiblingSeesNoHalfStartedExec(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		b.shell("echo >/v/up; exec payload snoop >/v/seen")
		b.start()
		b.awaitFile("v/up")
		for range raceStarts(engine) {
			b.do("exec", b.id, "true")
		}
		b.is("running")
		b.equal(b.read("v/seen"), "")
	})
}

func TestWorkingDirCannotLeadThroughADescriptor(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		b.start()
		dir, err := os.Open(b.dir)
		b.must(err)
		// libcontainer has placed the directory by then. The fast engine holds it under some higher number.
		last, refusal := 3, "outside of container"
		if engine == fast {
			last, refusal = 63, "too many levels of symbolic links"
		}
		answers := ""
		for fd := 3; fd <= last; fd++ {
			cmd := b.command("exec", "--preserve-fds", "1", "--cwd", "/proc/self/fd/"+strconv.Itoa(fd), b.id, "true")
			cmd.ExtraFiles = []*os.File{dir}
			answers += b.expect(255, cmd)
		}
		b.contains(answers, refusal)
	})
}

func TestAnImageCannotRedirectAMount(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.must(os.Mkdir(b.path("canary"), 0o755), os.Symlink(b.path("canary"), b.path("rootfs/link")))
		b.Mounts = append(b.Mounts, mount("/link/made", "tmpfs", "tmpfs", ""))
		b.run("test -d /link/made")
		b.must(unix.Rmdir(b.path("canary")))

		b.must(os.Symlink("/proc/sys", b.path("rootfs/sysctls")))
		b.Mounts[len(b.Mounts)-1].Destination = "/sysctls"
		b.save()
		b.refuses("/proc", "create", b.id)

		b.Mounts = b.Mounts[:len(b.Mounts)-1]
		b.must(os.Remove(b.path("rootfs/proc")), os.Symlink("/tmp", b.path("rootfs/proc")))
		b.save()
		b.refuses("proc", "create", b.id)
		b.leftNothing()
	})
}

func TestTheCallersMountsOutliveAContainer(t *testing.T) {
	t.Parallel()
	for _, propagation := range []string{"", "shared", "rshared", "private", "slave", "unbindable"} {
		b := newBox(t, fast)
		inner := b.nested("shared", 0) + "/inner"
		b.write("shared/inner/canary", "alive")
		b.Linux.RootfsPropagation = propagation
		b.run("true")
		if b.read("shared/inner/canary") != "alive" {
			t.Errorf("with rootfsPropagation %q, %s was unmounted", propagation, inner)
		}
		b.leftNothing()
	}
}

func TestAReusedPidIsNotSignalled(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		old := b.start()
		b.do("kill", b.id, "KILL")
		b.awaitEnd()
		// Start times are counted in ticks, and a pid is never reused within one.
		var newcomer *exec.Cmd
		b.await("a later tick", func() bool {
			newcomer = exec.Command("sleep", "999")
			b.must(newcomer.Start())
			b.Cleanup(func(cmd *exec.Cmd) func() { return func() { _, _ = cmd.Process.Kill(), cmd.Wait() } }(newcomer))
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", newcomer.Process.Pid))
			b.must(err)
			return !strings.Contains(b.read("state/"+b.id+"/podinit.json"),
				`"startTime":`+strings.Fields(string(stat))[21])
		})
		name := "state/" + b.id + "/podinit.json"
		b.write(name, strings.Replace(b.read(name), fmt.Sprint(`"pid":`, old),
			fmt.Sprint(`"pid":`, newcomer.Process.Pid), 1))
		b.is(specs.StateStopped)
		b.refuses("container not running", "kill", b.id, "KILL")
		b.do("delete", "--force", b.id)
		if !isAlive(newcomer.Process.Pid) {
			b.Error("the newcomer was killed")
		}
	})
}

func TestACgroupInUseIsNotTaken(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		owner := newBox(b.T, engine)
		owner.start()
		b.Linux.CgroupsPath = owner.Linux.CgroupsPath
		b.save()
		b.refuses("is not empty", "create", b.id)
		b.do("delete", "--force", b.id)
		owner.is("running")
	})
}
