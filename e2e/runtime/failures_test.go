package runtime

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestVerbsInTheWrongState(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		for _, verb := range []string{
			"start", "state", "kill", "delete", "pause", "resume", "ps", "update", "events", "exec",
		} {
			b.refuses("container does not exist", verb, b.id)
		}
		pid := b.create()
		b.refuses("already exists", "create", b.id)
		b.refuses("already exists", "run", b.id)
		b.refuses("which is created", "delete", b.id)
		b.refuses("not paused", "resume", b.id)
		b.is("created")

		b.do("start", b.id)
		b.refuses("that is running", "start", b.id)
		b.refuses("which is running", "delete", b.id)
		b.refuses("unknown signal", "kill", b.id, "NOPE")
		b.refuses("checkpoint is not supported", "checkpoint", b.id)
		b.refuses("restore is not supported", "restore", b.id)
		if state := b.state(); state.Status != "running" || state.Pid != pid {
			b.Errorf("it has become %v", state)
		}

		b.do("kill", b.id, "KILL")
		b.awaitEnd()
		for _, verb := range []string{"kill", "pause", "update", "events"} {
			b.refuses("container not running", verb, b.id)
		}
		b.refuses("that is stopped", "start", b.id)
		b.refuses("stopped container", "exec", b.id, "true")
		b.do("kill", "--all", b.id, "9")
		b.do("delete", b.id)
		b.do("delete", "--force", b.id)
		b.leftNothing()
	})
}

func TestErrorsReachContainerdsLog(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.refuses("does not exist", "--log", "log.json", "--log-format", "json", "kill", b.id, "9")
	entry := decode[struct{ Level, Msg string }](b, b.read("log.json"))
	b.equal(entry.Level+": "+entry.Msg, "error: container does not exist")
}

func TestAFailedCreateLeavesNothing(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.save()
		good := b.read("config.json")
		for words, spoil := range map[string]func(){
			"executable file not found in $PATH": func() { b.Process.Args = []string{"missing"} },
			"no such file or directory":          func() { b.Process.Args = []string{"/missing"} },
			"permission denied":                  func() { b.Process.Args = []string{"/etc/passwd"} },
			"process.args is empty":              func() { b.Process.Args = nil },
			"process is missing":                 func() { b.Process = nil },
			"not an absolute path":               func() { b.Process.Cwd = "v" },
			"not a directory":                    func() { b.Process.Cwd = "/etc/passwd/x" },
			"not NAME=VALUE":                     func() { b.Process.Env = []string{"A"} },
			"NUL":                                func() { b.Process.Args = []string{"true", "a\x00b"} },
			"4294967295 is no id":                func() { b.Process.User.UID = 1<<32 - 1 },
			`unknown type "RLIMIT_X"`: func() {
				b.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_X"}}
			},
			"invalid argument": func() {
				b.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_CORE", Soft: 2, Hard: 1}}
			},
			`unknown capability "CAP_X"`: func() {
				b.Version, b.Process.Capabilities.Bounding = "1.0.2", []string{"CAP_X"}
			},
			`ociVersion is "2.0"`:      func() { b.Version = "2.0" },
			"root.path":                func() { b.Root.Path = "missing" },
			"windows is not supported": func() { b.Windows = &specs.Windows{} },
			"need a user namespace":    func() { b.Linux.UIDMappings = []specs.LinuxIDMapping{{Size: 1}} },
			"/nowhere": func() {
				b.Mounts = append(b.Mounts, mount("/x", "bind", "/nowhere", "bind"))
			},
			"unknown action":                     func() { b.Linux.Seccomp.DefaultAction = "SCMP_ACT_X" },
			"not in a separate kernel namespace": func() { b.Linux.Sysctl = map[string]string{"vm.none": "1"} },
			"cpuset":                             func() { b.Linux.Resources.CPU = &specs.LinuxCPU{Cpus: "9999"} },
			"must be above zero": func() {
				b.Hooks = &specs.Hooks{Poststop: []specs.Hook{{Path: "/x", Timeout: new(0)}}}
			},
		} {
			b.Spec = decode[*specs.Spec](b, good)
			spoil()
			b.save()
			b.refuses(words, "create", b.id)
			b.leftNothing()
		}
		b.write("config.json", good)
		b.refuses("--pid-file", "create", "--pid-file", "missing/pid", b.id)
		b.refuses("bundle missing", "create", "--bundle", "missing", b.id)
		b.write("config.json", "{\n\"process\": {\n\"args\": 1}}")
		b.refuses("config.json:3: process.args: want []string, not number", "create", b.id)
		b.leftNothing()
	})
}

func TestAnUngrantableCapabilityIsAWarning(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.Capabilities.Ambient = []string{"CAP_KILL", "CAP_FUTURE"}
		b.contains(b.run("grep CapAmb /proc/self/status"), "cannot grant CAP_KILL, CAP_FUTURE",
			"CapAmb:\t0000000000000000")
	})
}

func TestAProgramThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.write("v/script", "#!/missing\n")
	b.Process.Args = []string{"/v/script"}
	b.save()
	b.equal(b.expect(127, b.command("run", b.id)), "exec /v/script: No such file or directory\n")
}

func TestAKilledCreateCanBeDeleted(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Hooks = &specs.Hooks{CreateRuntime: hook("cat >v/state; until [ -e v/go ]; do sleep .05; done")}
		b.save()
		cmd := b.command("create", b.id)
		b.must(cmd.Start())
		b.awaitFile("v/state")
		b.is("creating")
		b.must(cmd.Process.Kill())
		_ = cmd.Wait()
		b.write("v/go", "")
		pid := decode[specs.State](b, b.read("v/state")).Pid
		b.await("the end of the half-made process", func() bool { return !isAlive(pid) })
		b.is("stopped")
		b.do("delete", b.id)
		b.leftNothing()

		// The kills are spread over the time that a create takes here, now.
		b.Hooks = nil
		began := time.Now()
		b.create()
		const kills = 15
		for i, took := 0, time.Since(began); i < kills; i++ {
			b.do("delete", "--force", b.id)
			b.leftNothing()
			cmd := b.command("create", b.id)
			b.must(cmd.Start())
			time.Sleep(took * time.Duration(i) / kills)
			_, _ = cmd.Process.Kill(), cmd.Wait()
		}
	})
}

func TestOneOfManyRivalsWins(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.save()
		for _, verb := range []string{"create", "start"} {
			var rivals sync.WaitGroup
			var winners atomic.Int32
			for range 5 {
				rivals.Go(func() {
					if b.command(verb, b.id).Run() == nil {
						winners.Add(1)
					}
				})
			}
			rivals.Wait()
			if winners.Load() != 1 {
				b.Errorf("%s succeeded %d times", verb, winners.Load())
			}
		}
		b.is("running")
	})
}

func TestANewerStateIsRefused(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.create()
	name := "state/" + b.id + "/podinit.json"
	record := b.read(name)
	b.write(name, strings.Replace(record, `"version":1`, `"version":2`, 1))
	b.refuses("has version 2", "state", b.id)
	b.refuses("has version 2", "delete", "--force", b.id)
	b.write(name, record)
	b.is("created")
}

func TestAnotherRuntimesContainerIsSpared(t *testing.T) {
	t.Parallel()
	other := newBox(t, runc)
	other.create()
	b := newBox(t, fast)
	b.program = append(b.program, "--root", other.path("state"))
	b.do("delete", "--force", other.id)
	b.equal(b.do("list", "-q"), "")
	other.is("created")
}

func TestEndlessInputIsRefused(t *testing.T) {
	b := newBox(t, "fast")
	b.start()
	b.refuses("larger than 16 MiB", "exec", "--process", "/dev/zero", b.id)
	b.refuses("larger than 16 MiB", "update", "--resources", "/dev/zero", b.id)
}

func TestAnUnknownMountOptionIsNamed(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.Mounts = append(b.Mounts, specs.Mount{Destination: "/tmp", Type: "tmpfs", Options: []string{"Mode=755"}})
	b.save()
	b.refuses(`check the tmpfs options "Mode=755"`, "create", b.id)
	b.leftNothing()
}
