package conformance

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"podinit/internal/podtest/node"
)

// idle keeps a container up until TERM, on which it exits 0.
const idle = `trap 'exit 0' TERM; echo up; while :; do sleep 1 & wait; done`

// underPodman runs each case in one sandbox, with the guide's configuration.
func underPodman(t *testing.T, cases map[string]func(*testing.T)) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		node.StartPodman(t, snippet(t, "/etc/containers/containers.conf"), node.Busybox(t))
		runAll(t, cases)
	})
}

// runArgs are those of a `podman run` with no network, which saves the time of CNI.
func runArgs(args ...string) []string {
	return append([]string{"podman", "run", "--network=none"}, args...)
}

func podmanRun(t *testing.T, args ...string) node.Result {
	t.Helper()
	return node.Run(t, runArgs(append([]string{"--rm"}, args...)...)...)
}

// detach starts a container that runs script, and returns its id once it has said "up".
func detach(t *testing.T, script string, flags ...string) string {
	t.Helper()
	id := strings.TrimSpace(node.Run(t, runArgs(append(flags, "--detach", busybox, "sh", "-c",
		script)...)...).Exits(0).Stdout)
	awaitLog(t, id, "up")
	return id
}

func awaitLog(t *testing.T, container, text string) (logs node.Result) {
	t.Helper()
	node.Await(t, text+" in the log", func() bool {
		logs = node.Podman(t, "logs", container)
		return strings.Contains(logs.Stdout+logs.Stderr, text)
	})
	return logs
}

func inspect(t *testing.T, container, field string) node.Result {
	t.Helper()
	return node.Podman(t, "inspect", "--format", "{{"+field+"}}", container).Exits(0)
}

func withInput(text string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(text) }
}

// withFile passes descriptor 3, from which that text can be read.
func withFile(t *testing.T, text string) func(*exec.Cmd) {
	file, err := os.Open(write(t, t.Name()+"/passed", text))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{file} }
}

// limit prints a container's own limit on cgroup v1 or v2.
func limit(v1, v2 string) string {
	return "cat /sys/fs/cgroup/" + v1 + " 2>/dev/null || cat /sys/fs/cgroup/" + v2
}

func TestPodman(t *testing.T) {
	underPodman(t, map[string]func(*testing.T){
		"run": func(t *testing.T) {
			node.RunWith(t, withInput("typed\n"),
				runArgs(
					"--rm",
					"-i",
					"--user",
					"web",
					"--hostname",
					"box",
					busybox,
					"sh",
					"-c",
					`echo $$ $(id -u) $(hostname) $HOME $(cat) $(grep Seccomp: /proc/1/status); echo aside >&2; exit 7`,
				)...,
			).Exits(7).Prints("1 101 box /home/web typed Seccomp: 2\n").Says("aside")
		},
		"terminal": func(t *testing.T) {
			podmanRun(t, "-t", busybox, "sh", "-c", "tty; echo own >/dev/tty").Exits(0).Prints("/dev/pts/0\r\nown\r\n")
		},
		"preserve-fds": func(t *testing.T) {
			node.RunWith(t, withFile(t, "passed"),
				runArgs("--rm", "--preserve-fds=1", busybox, "sh", "-c", "cat <&3")...).Exits(0).Prints("passed")
		},
		"cannot-start": func(t *testing.T) {
			podmanRun(t, busybox, "missing").Exits(127).Says("missing")
			podmanRun(t, busybox, "/etc/passwd").Exits(126).Says("/etc/passwd")
		},
		// podman 4 writes this as a limit of 0, to which runtime-spec 1.3 gives a new meaning.
		"no-pids-limit": func(t *testing.T) {
			podmanRun(
				t,
				"--pids-limit=-1",
				busybox,
				"sh",
				"-c",
				limit("pids/pids.max", "pids.max"),
			).Exits(0).
				Prints("max\n")
		},
		"exec": func(t *testing.T) {
			id := detach(t, idle)
			node.Podman(t, "exec", "--user", "nobody", "--env", "A=b", id, "sh", "-c",
				"echo $A $(id -u) $(cat /proc/1/comm); exit 5").Exits(5).Prints("b 65534 sh\n")
			node.Podman(t, "exec", "-t", id, "tty").Exits(0).Prints("/dev/pts/0\r\n")
			node.Podman(t, "exec", id, "missing").Exits(127)
			node.Podman(t, "exec", id, "/etc/passwd").Exits(126)
			node.Podman(t, "rm", "--force", "--time=0", id).Exits(0)
		},
		"pause-update-stop": func(t *testing.T) {
			id := detach(t, idle, "--memory=128m")
			frozen := func() bool {
				return node.Run(t, "sh", "-c",
					`cd /sys/fs/cgroup; grep -qsxE 'FROZEN|frozen 1' freezer/*/*-$0/freezer.state */*-$0/cgroup.events`,
					id).Code == 0
			}
			node.Podman(t, "pause", id).Exits(0)
			if !frozen() {
				t.Error("a paused container is not frozen")
			}
			node.Podman(t, "unpause", id).Exits(0)
			if frozen() {
				t.Error("a resumed container is frozen")
			}
			node.Podman(t, "update", "--memory=64m", id).Exits(0)
			node.Podman(t, "exec", id, "sh", "-c",
				limit("memory/memory.limit_in_bytes", "memory.max")).Prints("67108864\n")
			node.Podman(t, "stop", "--time=180", id).Exits(0)
			inspect(t, id, ".State.ExitCode").Prints("0\n")
			node.Podman(t, "rm", id).Exits(0)
			node.Run(t, "find", "/sys/fs/cgroup", "/run/podinit-oci", "-name", "*"+id+"*").Prints("")
		},
		"stop-times-out": func(t *testing.T) {
			id := detach(t, "echo up; exec sleep 999")
			node.Podman(t, "stop", "--time=1", id).Exits(0)
			inspect(t, id, ".State.ExitCode").Prints("137\n")
		},
		"kube-play": func(t *testing.T) {
			node.Podman(t, "kube", "play", write(t, "shop.yaml", `
apiVersion: v1
kind: Pod
metadata: {name: shop}
spec:
  containers:
  - {name: web, image: `+busybox+`, command: [httpd, -f, -p, "8080", -h, /etc]}
  - {name: client, image: `+busybox+`, command: [sh, -c, 'until wget -qO- 127.0.0.1:8080/group; do sleep .1; done; exec sleep 999']}
`)).Exits(0)
			awaitLog(t, "shop-client", "nogroup")
			node.Podman(t, "pod", "rm", "--force", "--time=0", "shop").Exits(0)
		},
		"fast-engine": func(t *testing.T) {
			needPodinit(t)
			log := node.Scratch(t, "podman-engine.log")
			node.Podman(t, "--runtime-flag=debug", "--runtime-flag=log="+log, "run", "--rm", busybox, "true").Exits(0)
			expectFastEngine(t, log)
		},
	})
}
