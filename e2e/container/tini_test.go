package container

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// A tiniCase must go the same way under Debian's tini, under podinit linked as
// tini and, unless it needs tini's own flags or variables, under `podinit run --`.
type tiniCase struct {
	name       string
	flags, env []string
	// script is run by sh, unless there is an argv.
	script string
	argv   []string
	// outer is a script that starts the init, as "$@". Without one the init is PID 1.
	outer string
	// drive, if set, starts the init and acts while it runs.
	drive  func(t *testing.T, p *podtest.Pod)
	code   int
	stdout string
	// says is in its output, and speaks says that there is any on stderr.
	says   string
	speaks bool
}

const (
	notPID1 = `exec "$@"`
	// adopter prints whether an orphan's new parent is the init.
	adopter = `sh -c 'sleep 99 >/dev/null 2>&1 & echo $! >v/orphan'; read o <v/orphan; read _ _ _ parent _ </proc/$o/stat; kill $o
		if [ $parent = $PPID ]; then echo adopted; else echo elsewhere; fi`
	orphanIsReaped = `sh -c 'true & echo $! >v/orphan'; while [ -e /proc/$(cat v/orphan) ]; do sleep 0.01; done`
	// groupMember has a second process, which says if the signal reached it first.
	groupMember = `trap 'touch v/leader' USR1; sh -c 'trap "echo member; exit" USR1; touch v/up; until [ -e v/leader ]; do sleep 0.05; done; sleep 0.1' & until wait; do :; done`
)

func sends(signals ...syscall.Signal) func(*testing.T, *podtest.Pod) {
	return func(_ *testing.T, p *podtest.Pod) {
		p.Start().AwaitFile("v/up")
		for i, signal := range signals {
			p.Await("the last signal", func() bool { return strings.Count(p.Stdout(), "\n") >= i })
			p.Signal(signal)
		}
	}
}

// trapsAll makes a case of a command that prints each signal, and exits on the last.
func trapsAll(name, outer string, numbers ...int) tiniCase {
	c := tiniCase{name: name, outer: outer}
	var signals []syscall.Signal
	for _, number := range numbers {
		word := strconv.Itoa(number)
		c.script += "trap 'echo " + word + "' " + word + "; "
		c.stdout, signals = c.stdout+word+"\n", append(signals, syscall.Signal(number))
	}
	c.script += "mkfifo v/never; exec 3<>v/never; trap 'exit 0' 63; touch v/up; while :; do read -t 0.05 _ <&3; done"
	c.argv, c.drive = []string{"bash", "-c", c.script}, sends(append(signals, 63)...)
	return c
}

func tiniCases() []tiniCase {
	return []tiniCase{
		{name: "exit code", script: "exit 7", code: 7},
		{name: "death by a signal", script: "kill -USR2 $$", code: 140},
		{name: "not found", argv: []string{"no-such-program"}, code: 127, speaks: true},
		{name: "not executable", argv: []string{"/etc/passwd"}, code: 126, speaks: true},
		{
			name:   "a script with no #! line",
			outer:  `echo 'echo $1' >v/s; chmod +x v/s; TINI_SUBREAPER=1 exec "$@"`,
			argv:   []string{"v/s", "ran"},
			stdout: "ran\n",
		},
		{
			name:   "words are left alone",
			argv:   []string{"printf", "%s|", "$(HOME)", "$$", "", "--", "-g", "\xff"},
			stdout: "$(HOME)|$$||--|-g|\xff|",
		},
		{
			name:   "stdin, variables and descriptors",
			outer:  `echo in | TINI_SUBREAPER=1 X=y "$@" 3>&1`,
			script: "cat; echo $X >&3",
			stdout: "in\ny\n",
		},
		{
			name:   "limits, umask and directory",
			outer:  `ulimit -Sn 99; umask 27; cd v; TINI_SUBREAPER=1 exec "$@"`,
			script: `ulimit -n; umask; basename "$PWD"`,
			stdout: "99\n0027\nv\n",
		},
		{
			name:   "no signal is blocked",
			argv:   []string{"grep", "SigBlk", "/proc/self/status"},
			stdout: "SigBlk:\t0000000000000000\n",
		},
		{
			name:   "the init's child leads a group",
			script: `read _ _ _ parent group _ </proc/$$/stat; echo $parent $((group - $$))`,
			stdout: "1 0\n",
		},
		{name: "orphans are reaped", script: orphanIsReaped},
		{name: "TERM ends a command", script: "touch v/up; exec sleep 99", drive: sends(syscall.SIGTERM), code: 143},
		trapsAll(
			"signals are passed on, and none stops the init",
			"",
			15,
			15,
			2,
			2,
			1,
			3,
			10,
			12,
			13,
			14,
			16,
			18,
			20,
			23,
			24,
			25,
			26,
			27,
			28,
			29,
			30,
			34,
			37,
			64,
		),
		{name: "a signal is for the command alone", script: groupMember, drive: sends(syscall.SIGUSR1)},
		{
			name:   "the terminal",
			script: `read _ _ _ _ group _ _ foreground _ </proc/$$/stat; echo front $((group - foreground)); read line; echo "got $line"; exec sleep 99`,
			code:   130,
			drive: func(t *testing.T, p *podtest.Pod) {
				s := onTerminal(t, p).shows("front 0").press("typed\n").shows("got typed")
				awaitProcesses(p, "sleep 99", 1)
				s.press("\x03")
			},
		},

		{
			name:   "-g",
			flags:  []string{"-g"},
			script: strings.Replace(groupMember, "until [ -e v/leader ]", "while :", 1),
			drive:  sends(syscall.SIGUSR1),
			stdout: "member\n",
			speaks: true,
		},
		{
			name:   "TINI_KILL_PROCESS_GROUP",
			env:    []string{"TINI_KILL_PROCESS_GROUP="},
			script: strings.Replace(groupMember, "until [ -e v/leader ]", "while :", 1),
			drive:  sends(syscall.SIGUSR1),
			stdout: "member\n",
			speaks: true,
		},
		{name: "-e", flags: []string{"-e", "3", "-e143"}, script: "kill $$"},
		{name: "-e of another code", flags: []string{"-se", "3"}, script: "exit 4", code: 4},
		{name: "-e out of range", flags: []string{"-e", "256"}, script: "echo ran", code: 1, says: "256", speaks: true},
		{name: "-s", flags: []string{"-s"}, outer: notPID1, script: adopter, stdout: "adopted\n"},
		{
			name:   "TINI_SUBREAPER",
			env:    []string{"TINI_SUBREAPER="},
			outer:  notPID1,
			script: adopter,
			stdout: "adopted\n",
		},
		{
			name:   "neither PID 1 nor subreaper",
			flags:  []string{},
			outer:  notPID1,
			script: adopter,
			stdout: "elsewhere\n",
			says:   "TINI_SUBREAPER",
			speaks: true,
		},
		{name: "TINI_VERBOSITY=0", env: []string{"TINI_VERBOSITY=0"}, outer: notPID1, script: "true"},
		{
			name:   "-w",
			flags:  []string{"-w"},
			script: `sh -c 'sleep 0.05 & echo $! >v/orphan'; while [ -e /proc/$(cat v/orphan) ]; do sleep 0.01; done`,
			says:   "eaped",
			speaks: true,
		},
		{
			name:   "-p",
			flags:  []string{"-s", "-p", "SIGUSR1"},
			outer:  `"$@" & until [ -e v/up ]; do sleep 0.01; done`,
			script: "trap 'echo orphaned; exit' USR1; touch v/up; " + idle,
			stdout: "orphaned\n",
		},
		{
			name:   "-p of no signal",
			flags:  []string{"-p", "SIGFOO"},
			script: "echo ran",
			code:   1,
			says:   "SIGFOO",
			speaks: true,
		},
		{name: "-v", flags: []string{"-v"}, argv: []string{"true"}, stdout: "*", says: "pid"},
		{name: "--version", flags: []string{"--version"}, stdout: "*", says: "tini version 0.19.0"},
		{name: "-h", flags: []string{"-h"}, stdout: "*", says: "TINI_KILL_PROCESS_GROUP"},
		{name: "an unknown flag", flags: []string{"-x"}, script: "touch v/ran", code: 1, stdout: "*", speaks: true},
		{name: "no program", flags: []string{"-s"}, code: 1, stdout: "*", speaks: true},
		{name: "PROGRAM -- ARG", flags: []string{"-s", "echo", "--", "-n", "a"}, stdout: "a"},
	}
}

func TestTheSameAsTini(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "tini", "bash")
	for _, c := range tiniCases() {
		inits := map[string][]string{"tini": {"tini"}, "podinit as tini": {linked(t, "tini")}}
		if c.flags == nil && c.env == nil {
			inits["podinit run"] = []string{podtest.Binary(t), "run"}
		}
		for name, init := range inits {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				c.check(t, init)
			})
		}
	}
}

func (c tiniCase) check(t *testing.T, init []string) {
	argv := slices.Concat(init, c.flags)
	if c.argv != nil {
		argv = slices.Concat(argv, []string{"--"}, c.argv)
	} else if c.script != "" {
		argv = append(argv, "--", "sh", "-c", c.script)
	}
	p := command(t, argv...)
	p.Cmd.Env = append(p.Cmd.Env, c.env...)
	if c.outer == "" {
		asPID1(p, "", "")
	} else {
		p.Wrap(c.outer)
	}
	if c.drive == nil {
		p.Start()
	} else {
		c.drive(t, p)
	}
	p.Ends(c.code).Contains(p.Stdout()+p.Stderr(), c.says)
	if c.stdout != "*" {
		p.Equal(p.Stdout(), c.stdout)
	}
	// A shell may or may not report a child that a signal to its group has ended.
	if optional := c.stdout == "member\n" ||
		c.stdout == "*" && c.code == 0; !optional &&
		c.speaks != (p.Stderr() != "") {
		p.Fatalf("speaks on stderr: want %t", c.speaks)
	}
}

func wrappers(t *testing.T, test func(t *testing.T, init ...string)) {
	t.Parallel()
	for name, init := range map[string][]string{"run": {podtest.Binary(t), "run", "--"}, "docker-init": {linked(t, "docker-init"), "-s", "--"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, init...)
		})
	}
}

func TestSignalsThatTiniKeepsArePassedOnToo(t *testing.T) {
	wrappers(t, func(t *testing.T, init ...string) {
		for _, outer := range []string{"", notPID1} {
			trapsAll("", outer, 4, 5, 6, 7, 8, 11, 21, 22, 31).check(t, init[:len(init)-1])
		}
	})
}

// flushers are left behind by their app's own process when it is stopped, and need time.
var flushers = map[string]string{
	"an adopted daemon":       `setsid sh -c 'trap "sleep 0.3; touch v/ok; exit" TERM; touch v/up; ` + idle + `' & exec sleep 99`,
	"a wrapper shell's child": `sh -c 'trap "sleep 0.3; touch v/ok; exit" TERM; touch v/up; ` + idle + `' & wait`,
}

func TestWhatACommandLeavesIsStoppedGracefully(t *testing.T) {
	wrappers(t, func(t *testing.T, init ...string) {
		for name, script := range flushers {
			p := asPID1(command(t, append(init, "sh", "-c", script)...), "", "").Start()
			p.AwaitFile("v/up")
			p.Stop(143)
			if !p.Exists("v/ok") {
				p.Fatalf("%s did not finish", name)
			}
		}
	})
}

func TestCtrlCStopsWhatACommandLeavesGracefully(t *testing.T) {
	wrappers(t, func(t *testing.T, init ...string) {
		p := asPID1(command(t, append(init, "sh", "-c", flushers["an adopted daemon"])...), "", "")
		s := onTerminal(t, p)
		p.AwaitFile("v/up")
		awaitProcesses(p, "sleep 99", 1)
		s.press("\x03")
		p.Ends(130)
		if !p.Exists("v/ok") {
			p.Fatalf("the daemon did not finish")
		}
	})
}

// A shell's background jobs ignore INT.
func TestAGroupThatGotOnlyINTStillGetsTERM(t *testing.T) {
	t.Parallel()
	p := asPID1(
		command(t, linked(t, "tini"), "-g", "--", "sh", "-c", flushers["a wrapper shell's child"]),
		"",
		"",
	).Start()
	p.AwaitFile("v/up")
	p.Signal(syscall.SIGINT)
	p.Ends(130)
	if !p.Exists("v/ok") {
		p.Fatalf("the child did not finish")
	}
}

func TestWhatIgnoresTERMIsKilledAfterTheGracePeriod(t *testing.T) {
	t.Parallel()
	p := command(
		t,
		podtest.Binary(t),
		"run",
		"--grace",
		"0.1",
		"--",
		"sh",
		"-c",
		`(trap '' TERM; setsid sleep 999 &); exec sleep 99`,
	).Start()
	awaitProcesses(p, "sleep 999", 1)
	awaitProcesses(p, "sleep 99", 1)
	p.Stop(143)
	if len(processes(p, "sleep 999")) > 0 {
		p.Fatalf("it is still there")
	}
}

func TestJobControl(t *testing.T) {
	podtest.Need(t, "bash")
	wrappers(t, func(t *testing.T, init ...string) {
		p := command(t, "bash", "--norc", "--noprofile", "--noediting", "-ib")
		p.Cmd.Env = append(p.Cmd.Env, "PS1=ready> ", "HISTFILE=/dev/null")
		p.Write("ask", `echo asks; read line; echo "got $line"; exit 5`)
		job := strings.Join(init, " ") + " sh ask"
		s := onTerminal(t, p).shows("ready> ")
		s.press(job + "\n").shows("asks").press("\x1a").shows("Stopped").shows("ready> ")
		s.press("fg\n").
			shows("sh ask").
			press("one\n").
			shows("got one").
			shows("ready> ").
			press("echo code $?\n").
			shows("code 5")
		// In the background it leaves the terminal to the shell, and stops when it reads.
		s.press(job + " &\n").
			shows("Stopped").
			press("fg\n").
			shows("fg").
			shows("sh ask").
			press("two\n").
			shows("got two").
			shows("ready> ")
		// A script gets its terminal back.
		p.Write("outer", job+`; echo again; read line; echo "outer got $line"`)
		s.press("sh outer\n").
			shows("asks").
			press("three\n").
			shows("again").
			press("four\n").
			shows("outer got four").
			shows("ready> ")
		s.press("exit 0\n")
		p.Ends(0)
	})
}

func TestCtrlZWithNoShellAboveDoesNotHang(t *testing.T) {
	wrappers(t, func(t *testing.T, init ...string) {
		p := asPID1(command(t, append(init, "sh", "-c", `echo asks; read line; echo "got $line"`)...), "", "")
		onTerminal(t, p).shows("asks").press("\x1a").shows("^Z").press("on\n").shows("got on")
		p.Ends(0)
	})
}

func TestACommandIsAPodToo(t *testing.T) {
	t.Parallel()
	podinit := podtest.Binary(t)
	p := command(
		t,
		podinit,
		"run",
		"--timeout",
		"0.1",
		"--result",
		"result",
		"--",
		"sh",
		"-c",
		"exec sleep 99",
	).Start().
		Ends(124)
	p.Contains(p.Stderr(), "pod sh failed (exit 124)")
	p.Equal(p.Status().Reason, "DeadlineExceeded")

	// Two of one name run side by side.
	first := command(
		t,
		podinit,
		"run",
		"-e",
		"A=$(B)",
		"--",
		"sh",
		"-c",
		`echo "$A"; touch v/up; exec sleep 99`,
	).Start()
	first.AwaitFile("v/up")
	first.Do(0, "wait", "--for", "ready", "sh")
	first.Equal(
		first.Do(3, "run", "--termination-log", "log", "--", "sh", "-c", "echo why >$PODINIT_TERMINATION_LOG; exit 3"),
		"",
	)
	first.Contains(first.Read("log"), "failed (exit 3)", "why")
	first.Stop(143).Equal(first.Stdout(), "$(B)\n")
	if _, err := os.Stat(first.Path("state/pods/sh")); err == nil {
		first.Fatalf("a record was kept")
	}
	first.Contains(first.Do(125, "run", "--"), "needs a command")
}

func TestACommandIgnoresNoSignal(t *testing.T) {
	wrappers(t, func(t *testing.T, init ...string) {
		p := command(t, append(init, "grep", "SigIgn", "/proc/self/status")...)
		p.Wrap(`trap '' HUP INT PIPE TSTP TTOU CHLD; exec "$@"`)
		p.Start().Ends(0).Equal(p.Stdout(), "SigIgn:\t0000000000000000\n")
	})
}

func TestACommandRunsInARootWithNothingElse(t *testing.T) {
	t.Parallel()
	for _, init := range [][]string{{"/podinit", "run", "--"}, {"/tini", "-s", "--"}} {
		p := command(t, slices.Concat([]string{"chroot", "v"}, init, []string{"/busybox", "sh", "-c", "exit 7"})...)
		node.Run(t, "cp", podtest.Binary(t), podtest.Rootfs(t)+"/bin/busybox", p.Path("v")).Exits(0)
		p.Must(os.Symlink("podinit", p.Path("v/tini")))
		p.Cmd.Env = []string{}
		p.Start().Ends(7).Equal(p.Stderr(), "")
	}
}
