package conformance

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/internal/podtest/node"
)

// annotate quotes a podinit/spec for podman, which reads the flag as a line of CSV.
func annotate(spec string) string {
	return `--annotation="podinit/spec=` + strings.ReplaceAll(spec, `"`, `""`) + `"`
}

const onceMore = "{restartPolicy: OnFailure, maxRestarts: 1}"

func TestSupervision(t *testing.T) {
	needPodinit(t)
	underPodman(t, map[string]func(*testing.T){
		"guide": func(t *testing.T) {
			r := node.Run(t, "sh", "-c", snippet(t,
				"Three restarts, and then the container fails")).Exits(3).Says("failed (exit 3)", "4 runs: no queue")
			if runs := countLines(r.Stderr, "no queue"); runs != 4 {
				t.Errorf("%d runs in %s", runs, r)
			}
		},
		"process-is-kept": testProcessIsKept,
		"terminal": func(t *testing.T) {
			r := podmanRun(t, "-t", annotate(onceMore), busybox, "sh", "-c",
				`set -- $(cat /proc/$$/stat); echo "$(tty) foreground=$(($5 == $8))" >/dev/tty; exit 1`).Exits(1)
			if strings.Count(r.Stdout, "/dev/pts/0 foreground=1\r\n") != 2 {
				t.Errorf("each run should have the terminal: %s", r)
			}
		},
		"signals-and-status": testSignalsAndStatus,
		"confinement":        func(t *testing.T) { testConfinement(t) },
		"libcontainer":       func(t *testing.T) { testConfinement(t, "--runtime-flag=engine=libcontainer") },
		"sealed": func(t *testing.T) {
			// exec can reach PID 1's binary, so that must not be the host's file.
			copied := node.Scratch(t, "podinit-oci")
			node.Run(t, "install", runtimePath(t), copied).Exits(0)
			for _, engine := range []string{"fast", "libcontainer"} {
				node.Podman(t, "--runtime="+copied, "--runtime-flag=engine="+engine, "run", "--rm", "--network=none",
					annotate("{}"),
					busybox, "sh", "-c", "chmod 700 /proc/1/exe; /proc/1/exe version").Exits(0)
				node.Run(t, "stat", "--format=%a", copied).Prints("755\n")
			}
		},
		"limits": testLimits,
		"cannot-start": func(t *testing.T) {
			podmanRun(t, annotate("{}"), busybox, "missing").Exits(127).Says("missing")
			podmanRun(t, annotate("{}"), busybox, "/etc/passwd").Exits(126).Says("/etc/passwd")
		},
		"refused": func(t *testing.T) {
			for why, flags := range map[string][]string{
				"podinit/spec:2:15: apps[0].onFailure:":   {annotate("apps:\n- {onFailure: retry, name: a}")},
				"needs a pids limit of at least":          {annotate("{}"), "--pids-limit=3"},
				"needs a memory limit of at least 16 MiB": {annotate("{}"), "--memory=7m"},
			} {
				podmanRun(t, append(flags, busybox, "echo", "ran")...).Exits(126).Prints("").Says(why)
			}
		},
		"kube-play": testKubePlay,
	})
}

// The process is to see what it would without podinit, and leave the same bytes.
func testProcessIsKept(t *testing.T) {
	run := func(flags ...string) node.Result {
		adjust := withFile(t, "passed\n")
		return node.RunWith(t, func(cmd *exec.Cmd) { adjust(cmd); withInput("typed\n")(cmd) }, runArgs(append(
			flags,
			"--rm",
			"-i",
			"--preserve-fds=1",
			"--hostname=box",
			"--user=web",
			"--workdir=/tmp",
			"--umask=027",
			"--ulimit=nofile=100:200,nproc=999",
			"--env=GOMAXPROCS=7",
			"--env=GODEBUG=inittrace=1",
			"--env=A=$(B) $$",
			busybox,
			"sh",
			"-c",
			`cat - /dev/fd/3; id; pwd; umask; ulimit -Sn; ulimit -Hn; env | grep -v ^PODINIT_TERMINATION_LOG= | sort; echo /proc/self/fd/*
			grep -E '^(Cap|Sig(Blk|Ign)|NoNewPrivs)' /proc/self/status; ls -A / /tmp; printf 'no newline\0\377'; exit 6`,
		)...)...).Exits(6)
	}
	plain, supervised := run(), run(annotate("{}"))
	supervised.Prints(plain.Says("typed\npassed\n").Stdout).Says("failed (exit 6)")
	if strings.Contains(supervised.Stderr, "init runtime") {
		t.Errorf("podinit obeyed the app's GODEBUG: %s", supervised)
	}
}

func testSignalsAndStatus(t *testing.T) {
	id := detach(
		t,
		`trap 'echo reload' HUP; trap 'echo quit; exit 0' QUIT; (sleep 0 &); echo up; while :; do sleep 1 & wait; done`,
		"--name=shop",
		"--stop-signal=QUIT",
		"--user=nobody",
		"--read-only",
		"--read-only-tmpfs=false",
		"--cap-drop=all",
		annotate("apps: [{name: web, onExit: restart}, {name: cron, command: [sleep, '999']}]"),
	)
	node.Podman(t, "kill", "--signal=HUP", id).Exits(0)
	awaitLog(t, id, "reload")
	node.Run(t, "sh", "-ec", snippet(t, "Look inside the container called shop")).Exits(0).Says("web", "cron")
	node.Await(t, "the second run", func() bool {
		return strings.Count(node.Podman(t, "logs", id).Stdout, "up\n") == 2
	})
	node.Podman(t, "exec", id, "sh", "-c",
		"cat /proc/1/comm; grep -ls '^State:.Z' /proc/[0-9]*/status").Prints("podinit\n")
	node.Podman(t, "stop", "--time=600", id).Exits(0)
	node.Podman(t, "logs", id).Prints("up\nreload\nquit\nup\nquit\n")
}

func testConfinement(t *testing.T, podmanFlags ...string) {
	profile := write(
		t,
		t.Name()+"/seccomp.json",
		`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}`,
	)
	const describe = `echo "<$(id) $(grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status | xargs) $(md5sum </proc/self/cgroup) ` +
		`$(readlink /proc/self/ns/mnt) $(ls /proc/self/fd | xargs) $(mkdir /dev/shm/x 2>&1) $(touch /x 2>&1)>"`
	r := node.Podman(t, slices.Concat(podmanFlags, []string{
		"run",
		"--rm",
		"--network=none",
		"--user=web",
		"--read-only",
		"--cap-drop=all",
		"--security-opt=no-new-privileges",
		"--security-opt=seccomp=" + profile,
		"--env=DESCRIBE=" + describe,
		annotate(`apps: [{name: extra, role: init, command: [sh, -c, 'eval "$DESCRIBE"']}]`),
		busybox,
		"sh",
		"-c",
		describe,
	})...).Exits(0)
	seen := regexp.MustCompile(`<.*>`).FindAllString(r.Stdout, -1)
	if len(seen) != 2 || seen[0] != seen[1] {
		t.Fatalf("the two apps should be confined alike: %s", r)
	}
	expect(t, seen[0], "uid=101", "CapBnd: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2", " 0 1 2 3 mkdir",
		"not permitted", "Read-only")
}

// An app that uses up the container's pids or memory is restarted, and podinit lives on.
func testLimits(t *testing.T) {
	podmanRun(t, "--pids-limit=20", annotate(`
{restartPolicy: OnFailure, maxRestarts: 100, backoff: {initialSeconds: 0},
 apps: [{name: a, readinessProbe: {exec: {command: ["true"]}, periodSeconds: 0.005}}]}`),
		busybox, "sh", "-c", "while :; do sleep 999 & done").Exits(2).Says("101 runs", "can't fork")
	if r := podmanRun(
		t,
		"--memory=16m",
		"--memory-swap=16m",
		"--log-driver=none",
		annotate("{}"),
		busybox,
		"sh",
		"-c",
		"yes 0123456789abcdefghijklmnopqrstuvwxyz | head -c 10000000",
	); r.Code != 0 || len(r.Stdout) != 10000000 {
		t.Errorf("under the least memory that is allowed: exit %d after %d bytes\n%s", r.Code, len(r.Stdout), r.Stderr)
	}
	podmanRun(t, "--memory=32m", "--memory-swap=32m", annotate(onceMore), busybox, "payload", "eat",
		"64").Exits(137).Says("2 runs")
}

// podman 4.3 refuses an annotation of more than 63 characters.
func testKubePlay(t *testing.T) {
	const spec = `
  containers:
  - {name: job, image: IMAGE, command: [sh, -c, 'test -e /ran && echo again && exec sleep 999; touch /ran; exit 1']}
  - {name: big-job, image: IMAGE, command: [sh, -c, 'echo "first is $(cat /proc/1/comm)"; exec sleep 999']}`
	for pod, hostname := range map[string]string{"named": "", "renamed": "\n  hostname: other"} {
		node.Podman(t, "kube", "play", "--network=none", write(t, pod+".yaml",
			podManifest(pod, "apps: [{name: job, after: [db], onFailure: restart}]", hostname+spec))).Exits(0)
		awaitLog(t, pod+"-job", "again").Says("job does not wait for db")
		inspect(t, pod+"-job", ".RestartCount").Prints("0\n")
	}
	awaitLog(t, "named-big-job", "first is").Prints("first is sh\n")
}
