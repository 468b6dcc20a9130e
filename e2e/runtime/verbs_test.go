package runtime

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"
	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func TestLifecycle(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		b.Annotations = map[string]string{"a": "b"}
		b.shell(`trap 'exit 0' USR1; echo $$ >/v/ran; while :; do sleep .05; done`)
		pid := b.create()
		b.equal(fmt.Sprint(b.state()), fmt.Sprint(specs.State{
			Version: specs.Version, ID: b.id, Status: "created", Pid: pid, Bundle: b.dir, Annotations: b.Annotations,
		}))
		b.contains(b.do("list"), b.id, "created", engine)
		b.equal(b.do("ps", "--format", "json", b.id), fmt.Sprintf("[%d]\n", pid))
		b.equal(b.read("v/ran"), "")

		b.do("start", b.id)
		b.awaitFile("v/ran")
		b.equal(b.read("v/ran"), "1\n")
		b.equal(b.do("list", "-q"), b.id+"\n")
		b.equal(string(decode[[]specs.State](b, b.do("list", "-f", "json"))[0].Status), "running")

		b.do("kill", b.id, "usr1")
		b.awaitEnd()
		b.do("delete", b.id)
		b.leftNothing()
		b.equal(b.do("list", "--format=json"), "[]\n")
	})
}

func TestPsFiltersTheHostsTable(t *testing.T) {
	podtest.Need(t, "ps")
	bothEngines(t, func(b *box, _ string) {
		pid := b.start()
		b.await("the program", func() bool { return strings.Contains(b.inside("cat /proc/1/cmdline"), "999") })
		ps := b.command("ps", b.id, "-eo", "pid,args")
		ps.Env = os.Environ()
		b.equal(strings.Join(strings.Fields(b.expect(0, ps)), " "), fmt.Sprintf("PID COMMAND %d sleep 999", pid))
	})
}

func TestACreatedContainerHeedsTerm(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.create()
		b.do("kill", b.id)
		b.awaitEnd()
	})
}

func TestAContainerOutlivesItsFirstThread(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.Args = []string{"payload", "outlive-first-thread"}
		pid := b.start()
		b.await("the first thread to end", func() bool { return !isAlive(pid) })
		b.is("running")
		b.refuses("which is running", "delete", b.id)
		b.do("kill", b.id, "KILL")
		b.awaitEnd()
		b.do("delete", b.id)
		b.leftNothing()
	})
}

func TestRun(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.User.UID = 1000
		b.shell(`cat >/dev/stdout; exit 7`)
		b.save()
		cmd := b.command("run", b.id)
		cmd.Stdin = strings.NewReader("in\n")
		b.equal(b.expect(7, cmd), "in\n")
		b.leftNothing()

		b.expect(7, b.command("run", "--keep", b.id))
		b.is("stopped")
		b.do("delete", b.id)

		b.shell(`trap 'exit 9' HUP; echo >/v/up; while :; do sleep .05; done`)
		b.save()
		cmd = b.command("run", b.id)
		b.must(cmd.Start())
		b.awaitFile("v/up")
		b.must(cmd.Process.Signal(unix.SIGHUP))
		b.equal(fmt.Sprint(cmd.Wait()), "exit status 9")

		b.do("run", b.id, "-d")
		b.is("running")
		b.do("delete", b.id, "-f")
		b.leftNothing()
	})
}

func TestExec(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.Env = append(b.Process.Env, "A=bundle")
		b.start()
		b.must(os.Remove(b.path("config.json")))
		b.expect(5, b.command("exec", b.id, "sh", "-c", "exit 5"))
		b.expect(128+9, b.command("exec", b.id, "sh", "-c", "kill -9 $$"))
		b.equal(b.inside("echo $A $HOME"), "bundle /root\n")
		b.equal(b.do("exec", "-u", "12:34", "-g", "56", "-e", "A=flag", "--cwd", "/v", "--no-new-privs", b.id,
			"sh", "-c", "echo $(id -u) $(id -G) $A $PWD $HOME $(grep NoNew /proc/self/status)"),
			"12 34 56 flag /v / NoNewPrivs: 1\n")
		b.equal(b.do("exec", "--cap", "CAP_SYS_NICE", b.id, "grep", "CapEff", "/proc/self/status"),
			"CapEff:\t00000000088000eb\n")
		b.equal(b.do("exec", "-t", b.id, "tty"), "/dev/pts/0\r\n")

		process := writeJSON(b, "process.json", specs.Process{
			Args: []string{
				"/bin/sh", "-c", "echo x$A $(umask) $(cat /proc/self/oom_score_adj) >/v/out; exec /bin/sleep 999",
			}, Cwd: "/", OOMScoreAdj: new(321),
			Env: []string{"PATH=/bin"}, User: specs.User{Umask: new(uint32(0o77))},
		})
		b.do("exec", "--detach", "--process", process, "--pid-file", "exec.pid", b.id)
		b.awaitFile("v/out")
		b.equal(b.read("v/out"), "x 0077 321\n")
		b.contains(b.do("ps", "-f", "json", b.id), b.read("exec.pid"))

		b.contains(b.expect(255, b.command("exec", b.id, "missing")), "executable file not found in $PATH")
		b.contains(b.expect(255, b.command("exec", b.id, "/etc/passwd")), "permission denied")
		b.contains(b.expect(255, b.command("exec", "--cwd", "/missing", b.id, "true")), "no such file or directory")
	})
}

func TestExecIsConfinedAsTheFirstProcessIs(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.User = specs.User{UID: 7, GID: 8, AdditionalGids: []uint32{9}, Umask: new(uint32(0o27))}
		b.Process.OOMScoreAdj, b.Process.Rlimits = new(200), []specs.POSIXRlimit{
			{Type: "RLIMIT_NOFILE", Soft: 100, Hard: 200},
		}
		script := portrait + "for ns in /proc/self/ns/*; do readlink $ns; done"
		b.shell("{ " + script + "; } >/v/draft 2>&1; mv /v/draft /v/first; exec sleep 999")
		b.start()
		b.awaitFile("v/first")
		b.equal(b.inside(script), b.read("v/first"))
	})
}

// listen returns a way to get the descriptor that the runtime sends to a socket.
func (b *box) listen(name string) (receive func() *os.File) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: b.path(name)})
	b.must(err)
	b.Cleanup(func() { _ = listener.Close() })
	return func() *os.File {
		peer, err := listener.AcceptUnix()
		b.must(err)
		control := make([]byte, unix.CmsgSpace(4))
		_, _, _, _, err = peer.ReadMsgUnix(make([]byte, 100), control)
		messages, parseErr := unix.ParseSocketControlMessage(control)
		b.must(err, parseErr, peer.Close())
		fds, err := unix.ParseUnixRights(&messages[0])
		b.must(err)
		return os.NewFile(uintptr(fds[0]), name)
	}
}

func TestTerminal(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.Process.Terminal, b.Process.ConsoleSize, b.Process.User.UID = true, &specs.Box{Height: 11, Width: 77}, 1000
		b.shell(`echo $(tty) $(stty size) $(stat -c '%u %t' /dev/console) >/dev/tty; read line; echo $line >/v/line`)
		b.save()
		b.refuses("needs --console-socket", "create", b.id)
		console, pidfd := b.listen("console"), b.listen("pidfd")
		b.create("--console-socket", "console", "--pidfd-socket", "pidfd")
		master := console()
		b.must(unix.PidfdSendSignal(int(pidfd().Fd()), 0, nil, 0))
		b.do("start", b.id)
		line, err := bufio.NewReader(master).ReadString('\n')
		b.equal(line, "/dev/pts/0 11 77 1000 88\r\n")
		_, writeErr := io.WriteString(master, "typed\n")
		b.must(err, writeErr)
		b.awaitEnd()
		b.equal(b.read("v/line"), "typed\n")
		b.do("delete", b.id)
		b.equal(b.run("tty"), "/dev/pts/0\r\n")
	})
}

func TestPassedDescriptors(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.shell(`echo $LISTEN_FDS $LISTEN_PID $(cat <&3) $(cat <&4); ls /proc/1/fd; :`)
		b.save()
		cmd := b.command("run", "--preserve-fds", "1", b.id)
		cmd = exec.Command("sh", append([]string{"-c", `LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"`, "sh"}, cmd.Args...)...)
		for _, name := range []string{"listener", "preserved", "stray"} {
			file, err := os.Open(b.write(name, name))
			b.must(err)
			cmd.Dir, cmd.ExtraFiles = b.dir, append(cmd.ExtraFiles, file)
		}
		b.equal(b.expect(0, cmd), "1 1 listener preserved\n0\n1\n2\n3\n4\n")
		b.refuses("descriptor 3 was not passed in", "run", "--preserve-fds", "1", b.id)
	})
}

func TestJoinedNamespaces(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		first := newBox(b.T, engine)
		pid := first.start()
		for i, file := range []string{"pid", "net", "ipc", "uts"} {
			b.Linux.Namespaces[i].Path = "/proc/" + strconv.Itoa(pid) + "/ns/" + file
		}
		const script = "for ns in pid net ipc uts; do readlink /proc/self/ns/$ns; done; cat /proc/1/cmdline; sleep 999 &>/dev/null &"
		b.equal(b.run(script), first.inside(script))
		b.leftNothing()
		first.is("running")
		b.Linux.Namespaces[1].Path = b.Linux.Namespaces[2].Path
		b.save()
		b.refuses("namespace", "create", b.id)
		b.leftNothing()
	})
}

func TestSpecAndFeatures(t *testing.T) {
	t.Parallel()
	b := newBox(t, "auto")
	b.do("spec")
	b.refuses("file exists", "spec")
	cmd := b.command("run", b.id)
	cmd.Stdin = strings.NewReader("exit $((40 + 2))\n")
	b.expect(42, cmd)
	supported := decode[features.Features](b, b.expect(0, exec.Command(podtest.Binary(t), "oci", "features")))
	b.contains(fmt.Sprint(supported.Hooks, supported.Linux.Namespaces, supported.Linux.Seccomp.Actions),
		"createContainer", "user", "SCMP_ACT_NOTIFY")
	b.contains(b.do("--help"), "resume", "--systemd-cgroup")
	b.contains(b.do("exec", "--help"), "-p, --process")
	b.contains(b.do("--version"), "spec: "+specs.Version)
}

func TestRootless(t *testing.T) {
	t.Parallel()
	if podtest.User() == "" {
		podtest.RerunAs(t, podtest.Bare, "TestRootless")
		return
	}
	b := &box{T: t, id: "own", dir: t.TempDir()}
	b.program = []string{podtest.Binary(t), "oci", "--root", b.path("state")}
	b.do("spec", "--rootless")
	b.Spec = decode[*specs.Spec](b, b.read("config.json"))
	b.Root.Path, b.Process.Terminal, b.Process.Args = podtest.Rootfs(t), false, []string{"sleep", "999"}
	b.start()
	b.equal(b.inside("id -u; hostname"), "0\npodinit\n")
	b.do("kill", b.id, "KILL")
	b.awaitEnd()
	b.do("delete", b.id)
	b.leftNothing()
}

func TestUnderRootlessPodman(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "podman", "conmon")
	if podtest.User() == "" {
		podtest.RerunAs(t, podtest.Equipped, "TestUnderRootlessPodman")
		return
	}
	// podman wants a short path for its sockets.
	dir, err := os.MkdirTemp("/dev/shm", "")
	b := &box{T: t, dir: dir}
	b.must(err)
	podman := func(code int, args ...string) string {
		b.Helper()
		cmd := exec.Command("podman", append([]string{
			"--log-level=error", "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=file",
			"--runtime", podtest.Binary(t) + "-oci",
		}, args...)...)
		cmd.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+dir, "USER=podtest")
		return b.expect(code, cmd)
	}
	// This ends the process that holds podman's user namespace.
	defer podman(0, "system", "migrate")
	run := func(code int, flag string, command ...string) string {
		b.Helper()
		return podman(code, append([]string{
			"run", flag, "--name=own", "--network=none", "--log-driver=k8s-file", "--rootfs", podtest.Rootfs(t),
		}, command...)...)
	}
	b.equal(run(7, "--rm", "sh", "-c", "echo $$ $(id -u); exit 7"), "1 0\n")
	run(127, "--rm", "missing")
	run(0, "--detach", "sleep", "999")
	b.equal(podman(0, "exec", "--user=1000", "own", "id", "-u"), "1000\n")
	b.contains(b.read("podinit-oci/"+strings.TrimSpace(podman(0, "ps", "-q", "--no-trunc"))+"/podinit.json"),
		libcontainer)
	podman(0, "rm", "--force", "--time=0", "own")
}
