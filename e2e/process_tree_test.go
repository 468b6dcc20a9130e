package e2e

import (
	"fmt"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// These are faults that other inits and supervisors have had. A grace period
// longer than podtest.Timeout shows that a stop did not wait it out.

func TestAdoptedDaemonGetsItsStopSignal(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command: [sh, -c, 'setsid sh -c ''trap "sleep 0.3; touch /v/ok; exit" TERM; touch /v/up; IDLE'' & exec sleep 999']`, "--grace=999")
	p.AwaitFile("v/up")
	p.Stop(143).AwaitFile("v/ok")
}

func TestWrapperShellsChildFinishesFlushing(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command: [sh, -c, 'sh -c ''trap "sleep 0.3; touch /v/ok; exit" TERM; touch /v/up; IDLE'' & wait']`, "--grace=999")
	p.AwaitFile("v/up")
	p.Stop(143).AwaitFile("v/ok")
}

func TestCrashedAppsChildrenDoNotPileUp(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Start(t, `
backoff: {initialSeconds: 0}
apps:
- <<: *app
  name: crasher
  onExit: restart
  command: [sh, -c, 'setsid sleep 999 & echo x >>/v/runs; [ $(wc -l </v/runs) -gt 3 ] && wait; sleep 0.1; exit 1']
- {<<: *app, name: bystander, command: [sh, -c, 'setsid sleep 999 & wait']}`, engine)
		p.AwaitEvent("started", "crasher", 4)
		p.Await(
			"one sleep each",
			func() bool { return running(p, "crasher", "sleep", "999")*running(p, "bystander", "sleep", "999") == 1 },
		)
		awaitNoZombies(p)
		p.Equal(fmt.Sprint(p.Stop(143).App("bystander").RestartCount), "0")
	})
}

func TestLaunchersIgnoredSignalsAreNotInherited(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
x-masks: &masks {exec: {command: [cp, /proc/self/status, /v/hook]}}
apps:
- {<<: *app, name: direct, command: [cp, /proc/self/status, /v/app]}
- <<: *app
  name: host
  command: [sh, -c, 'until [ -s /v/probe ]; do sleep 0.05; done']
  lifecycle: {postStart: *masks}
  readinessProbe: {exec: {command: [cp, /proc/self/status, /v/probe]}}`, engine)
		p.Wrap(`trap '' PIPE HUP INT TSTP USR1 40; exec "$@"`)
		p.Start().Ends(0)
		for _, name := range []string{"v/app", "v/hook", "v/probe"} {
			p.Contains(p.Read(name), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n")
		}
	})
}

func TestDeathIsNoticedWhileADescendantHoldsThePipe(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 3, `
apps: [{<<: *app, name: a, onFailure: restart, maxRestarts: 2, command: [sh, -c, 'setsid sleep 999 & echo last; exit 3']}]`)
	p.Equal(p.Stdout(), "last\nlast\nlast\n")
}

func TestRestartWaitsForTheOldServerToGo(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 9, `
backoff: {initialSeconds: 0}
apps:
- <<: *app
  name: a
  onFailure: restart
  maxRestarts: 50
  command: [sh, -c, 'httpd -f -p 127.0.0.1:8080 & until nc 127.0.0.1 8080 </dev/null 2>/dev/null; do :; done; kill -0 $! && echo bound; exit 9']`, "-q")
	p.Equal(p.Stdout(), strings.Repeat("bound\n", 51))
	if strings.Contains(p.Stderr(), "bind") {
		p.Fatalf("a server found its port taken")
	}
}

func TestStopDoesNotSleepOutTheGracePeriod(t *testing.T) {
	t.Parallel()
	p := podtest.Start(
		t,
		`apps: [{<<: *app, name: a, command: [sh, -c, 'trap "exit 0" TERM; touch /v/up; IDLE']}]`,
		"--grace=999",
	)
	p.AwaitFile("v/up")
	p.Stop(0)
}

func TestDependencyOutlivesItsDrainingClient(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- {<<: *app, name: db, command: [sh, -c, 'trap "rm /v/db; exit" TERM; touch /v/db; IDLE']}
- {<<: *app, name: web, after: [db], command: [sh, -c, 'trap "sleep 0.3; test -e /v/db; exit \$?" TERM; touch /v/web; IDLE']}`)
	p.AwaitFile("v/db", "v/web")
	p.Stop(0)
}

func TestFastFailingInitIsNeverMissed(t *testing.T) {
	t.Parallel()
	for range 200 {
		p := podtest.Run(t, 4, `
apps:
- {<<: *app, name: migrate, role: init, command: [sh, -c, 'exit 4']}
- {<<: *app, name: web, command: [touch, /v/ran]}`)
		p.Equal(
			fmt.Sprint(p.Exists("v/ran"), p.App("web").State.Waiting),
			"false {Skipped waiting for init app migrate to succeed}",
		)
	}
}

func TestDeadDependencyFailsThePodByName(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 1, `
apps:
- {<<: *app, name: db, command: [sh, -c, 'exit 1'], readinessProbe: {exec: {command: ["false"]}}}
- {<<: *app, name: web, after: [db], command: [sleep, "999"]}`)
	p.Contains(
		p.Stderr(),
		"web waits for db, which has ended and will never be ready",
		"never started: waiting for db to be ready",
	)
}

func TestRestartLimitCoversLateCrashes(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 3, `
apps:
- <<: *app
  name: a
  onFailure: restart
  maxRestarts: 3
  withinSeconds: 60
  command: [sh, -c, 'echo x >>/v/n; sleep 1.5; echo no-db >&2; exit 3']`)
	p.Equal(p.Read("v/n"), "x\nx\nx\nx\n")
	p.Contains(p.Read("termination-log"), "3 restarts in 60s", "no-db")
}

func TestSidecarNeverSetsTheExitCode(t *testing.T) {
	t.Parallel()
	for _, code := range []int{7, 0} {
		p := podtest.Run(t, code, fmt.Sprintf(`
apps:
- {<<: *app, name: side, role: sidecar, command: [sh, -c, 'trap "exit 9" TERM; touch /v/up; IDLE']}
- {<<: *app, name: job, command: [sh, -c, 'until [ -e /v/up ]; do sleep 0.05; done; exit %d']}`, code))
		p.Equal(fmt.Sprint(p.App("side").State.Terminated.ExitCode), "9")
	}
}

func TestAnyUserWritesItsOwnTerminationMessage(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 1, `
x-user: &user {runAsUser: 1000, readOnlyRootFilesystem: true}
apps:
- {<<: *app, name: a, securityContext: *user, command: [sh, -c, 'echo why >/dev/termination-log; exit 1']}
- {<<: *app, name: b, securityContext: *user, command: [sh, -c, 'echo because >/dev/termination-log; exit 1']}`, engine)
		p.Equal(p.App("a").State.Terminated.Message+p.App("b").State.Terminated.Message, "why\nbecause\n")
	})
}

func TestTimedOutProbesDoNotPileUp(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command: [sleep, "9999"]
  readinessProbe: {exec: {command: [sh, -c, 'setsid sleep 999 & (sleep 999 &); sleep 999 | cat']}, periodSeconds: 0.1, timeoutSeconds: 0.1}`)
	p.AwaitEvent("probeFailed", "a", 2)
	descriptors := p.InitDescriptors()
	p.AwaitEvent("probeFailed", "a", 20)
	p.Await(
		"at most one probe",
		func() bool { return running(p, "a", "sleep", "999") <= 3 && p.InitDescriptors() <= descriptors+3 },
	)
	awaitNoZombies(p)
	p.Equal(p.Story("ready")+p.Events("probeFailed")[0].Message, "timed out after 100ms")
}

func TestNonRootAppReopensItsOutput(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 0, `
apps: [{<<: *app, name: a, securityContext: {runAsUser: 101}, command: [sh, -c, 'echo a >/dev/stderr && echo b >/dev/stdout']}]`, engine)
		p.Equal(p.Stderr()+p.Stdout(), "a\nb\n")
	})
}

func TestPostStopOutlivesTheLastApp(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
apps: [{<<: *app, name: a, command: ["true"], lifecycle: {postStop: {exec: {command: [sh, -c, 'sleep 2; touch /v/saved']}}}}]`)
	p.AwaitFile("v/saved")
}
