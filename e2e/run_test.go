package e2e

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

func TestManifestFromStdinWithVariables(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, "", "-e", "WHO=a,$(b)")
	p.Cmd.Args[2] = "-"
	p.Cmd.Env = append(os.Environ(), "LAUNCHER_SECRET=1")
	p.Cmd.Stdin = strings.NewReader(`{"hostname": "box", "apps": [{"name": "a", "rootfs": "fs", "workingDir": "/tmp",
		"env": {"WHO": "nobody", "GREETING": "hi $(WHO)"}, "command": ["sh", "-c"], "args": ["pwd; cat; echo '$(GREETING) $$(WHO)'; env | sort"]}]}`)
	p.Equal(p.Start().Ends(0).Stdout(), `/tmp
hi a,$(b) $(WHO)
GREETING=hi a,$(b)
HOME=/root
HOSTNAME=box
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
PWD=/tmp
SHLVL=1
WHO=a,$(b)
`)
	p.Equal(p.Stderr()+p.Read("termination-log"), "")
}

func TestExitPolicies(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy       string
		first, code  int
		otherStopped bool
	}{
		{"untilAll", 5, 5, false}, {"onAny", 0, 0, true}, {"onAnyFailure", 5, 5, true}, {"onAnyFailure", 0, 0, false},
	} {
		p := podtest.Start(t, fmt.Sprintf(`
apps:
- {<<: *app, name: first, command: [sh, -c, 'exit %d']}
- {<<: *app, name: other, command: [sh, -c, 'until [ -e /v/go ]; do sleep 0.05; done']}`, c.first), "--exit-policy", c.policy)
		p.AwaitEvent("exited", "first", 1)
		if !c.otherStopped {
			p.Write("v/go", "")
		}
		p.Equal(fmt.Sprint(p.Ends(c.code).Count("stopping", "other") == 1), fmt.Sprint(c.otherStopped))
	}
}

func TestStartErrorsAreToldApart(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for _, c := range []struct {
			fields  string
			code    int
			message string
		}{
			{`command: [nosuch]`, 127, `"nosuch" is not in PATH (/usr/local/sbin:`},
			{`command: [echo hi]`, 127, "write each word of a command as its own item"},
			{`command: [/nosuch]`, 127, "/nosuch: no such file"},
			{`command: [/etc/passwd]`, 126, "/etc/passwd: permission denied"},
			{`command: [/etc]`, 126, "/etc: permission denied"},
			{`command: [/v/orphan]`, 127, "/v/orphan exists, but its #! interpreter or dynamic loader does not"},
			{`command: [/v/bare]`, 126, "a script needs a #! line"},
			{`command: ["true"], workingDir: /nosuch`, 125, "workingDir /nosuch: no such file or directory"},
			{`command: ["true"], workingDir: /v/nosuch`, 125, "workingDir /v/nosuch: no such file or directory"},
		} {
			// libcontainer has let go of the process by the time that execve fails.
			if strings.HasPrefix(c.fields, "command: [/v/") && engine == "--engine=libcontainer" {
				continue
			}
			p := podtest.New(t, "apps: [{<<: *app, name: a, onFailure: restart, maxRestarts: 1, "+c.fields+"}]", engine)
			p.Must(
				os.WriteFile(p.Path("v/orphan"), []byte("#!/nosuch\n"), 0o755),
				os.WriteFile(p.Path("v/bare"), []byte("true\n"), 0o755),
			)
			end := p.Start().Ends(c.code).App("a").State.Terminated
			p.Equal(end.Reason, "StartError")
			p.Contains(end.Message, c.message)
		}
	})
}

func TestGraceExpiryIsNamed(t *testing.T) {
	t.Parallel()
	p := podtest.Start(
		t,
		`apps: [{<<: *app, name: a, command: [sh, -c, 'trap "" TERM; touch /v/up; IDLE']}]`,
		"--grace=200ms",
	)
	p.AwaitFile("v/up")
	p.Equal(p.Stop(137).App("a").State.Terminated.Reason, "GracePeriodExpired")
	p.Contains(p.Stderr(), "killed when its grace period ran out")
}

func TestSecondInterruptKills(t *testing.T) {
	t.Parallel()
	p := podtest.Start(
		t,
		`apps: [{<<: *app, name: a, command: [sh, -c, 'trap "touch /v/asked" TERM; touch /v/up; IDLE']}]`,
		"--grace=999",
	)
	p.AwaitFile("v/up")
	p.Signal(syscall.SIGINT)
	p.AwaitFile("v/asked")
	p.Signal(syscall.SIGINT)
	p.Ends(137)
}

func TestDeadline(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 124, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`, "--timeout=200ms")
	p.Equal(p.Status().Phase+" "+p.Status().Reason, "Failed DeadlineExceeded")
}

func TestSignalsGoToMainApps(t *testing.T) {
	t.Parallel()
	// Under nohup podinit would inherit an ignored HUP, and rightly leave it so.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	p := podtest.Start(t, `
x-script: &script [sh, -c, 'for s in HUP USR1 USR2 QUIT WINCH; do trap "touch /v/$ME-$s" $s; done; trap "exit 0" TERM; touch /v/$ME; IDLE']
apps:
- {<<: *app, name: side, role: sidecar, env: {ME: side}, command: *script}
- {<<: *app, name: main, env: {ME: main}, command: *script}`)
	p.AwaitFile("v/side", "v/main")
	for name, number := range map[string]syscall.Signal{
		"HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "QUIT": syscall.SIGQUIT, "WINCH": syscall.SIGWINCH,
	} {
		p.Signal(number)
		p.AwaitFile("v/main-" + name)
	}
	p.Stop(0).Equal(fmt.Sprint(p.Exists("v/side-HUP")), "false")
}

func TestTerminationMessages(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 1, `
apps:
- {<<: *app, name: logs, command: [sh, -c, 'seq 200; exit 1']}
- {<<: *app, name: file-only, terminationMessagePolicy: File, command: [sh, -c, 'echo noise; exit 1']}
- {<<: *app, name: success, terminationMessagePath: /some/where, command: [sh, -c, 'echo noise; echo done >/some/where']}
- {<<: *app, name: fresh, onFailure: restart, command: [sh, -c, '[ -e /v/again ] && exit; touch /v/again; echo stale >/dev/termination-log; exit 1']}`)
	logs := p.App("logs").State.Terminated.Message
	p.Equal(fmt.Sprint(strings.Count(logs, "\n"), strings.HasPrefix(logs, "121\n")), "80 true")
	p.Equal(p.App("file-only").State.Terminated.Message, "")
	p.Equal(p.App("success").State.Terminated.Message, "done\n")
	p.Equal(p.App("fresh").LastState.Terminated.Message+"|"+p.App("fresh").State.Terminated.Message, "stale\n|")
}

func TestOwnTerminationLogKeepsTheCause(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 2, `
x-long: &long [sh, -c, 'yes é | head -c 9000 | tr -d "\n" >/dev/termination-log; exit 2']
apps: [{<<: *app, name: a, command: *long}, {<<: *app, name: b, command: *long}]`)
	log := p.Read("termination-log")
	if len(log) < 4090 || len(log) > 4096 ||
		!strings.HasPrefix(log, "pod "+p.Name+" failed (exit 2): a exited with code 2\n") ||
		!strings.HasSuffix(log, "é") {
		p.Fatalf("%d bytes: %q", len(log), log)
	}
}

func TestRestartsLeaveNothingInPid1(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Start(t, `
backoff: {initialSeconds: 0}
apps:
- <<: *app
  name: a
  onExit: restart
  command: [sh, -c, 'echo x >>/v/n; touch /litter; [ $(wc -l </v/n) -lt 30 ] || { touch /v/done; exec sleep 999; }']
  lifecycle: {preStart: {exec: {command: ["true"]}}}`, "-q", engine)
		p.AwaitFile("v/done")
		p.Await("one layer and few descriptors", func() bool {
			layers, _ := os.ReadDir(p.Path("state/pods/" + p.Name + "/layers"))
			return len(layers) == 1 && p.InitDescriptors() < 40
		})
	})
}

func TestHeldPodKeepsItsFilesUntilStopped(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `apps: [{<<: *app, name: a, command: [sh, -c, 'echo clue >/core; exit 6']}]`, "--hold")
	p.AwaitEvent("held", "", 1)
	p.Await("the report", func() bool { return strings.Contains(p.Read("termination-log"), "failed (exit 6)") })
	p.Equal(p.Read("state/pods/"+p.Name+"/layers/a.1/upper/core"), "clue\n")
	p.Stop(6)
}
