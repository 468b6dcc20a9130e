package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

func TestEachKindOfProbeGatesItsDependant(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- {<<: *app, name: by-exec, env: {F: /v/go}, command: [sleep, "999"], readinessProbe: {exec: {command: [test, -e, $(F)]}}}
- <<: *app
  name: by-http
  command: [sh, -c, 'trap "" USR1; exec httpd -f -p 127.0.0.1:8080 -h /v']
  ports: [{name: http, containerPort: 8080}]
  readinessProbe: {httpGet: {port: http, path: /go}}
- <<: *app
  name: by-tcp
  command: [sh, -c, 'trap "" USR1; until [ -e /v/go ]; do sleep 0.05; done; exec httpd -f -p 127.0.0.1:8081']
  readinessProbe: {tcpSocket: {port: 8081}}
- {<<: *app, name: by-grpc, command: [payload, health, "8082"], readinessProbe: {grpc: {port: 8082}, periodSeconds: 0.05}}
- {<<: *app, name: client, after: [by-exec, by-http, by-tcp, by-grpc], command: ["true"], onExit: stopPod}`)
	p.Await("the gRPC server to answer", func() bool { return strings.Contains(p.Read("events"), "NOT_SERVING") })
	p.Equal(p.Story("ready"), "")
	p.Write("v/go", "")
	p.Must(syscall.Kill(processes(p, "by-grpc")[0], syscall.SIGUSR1))
	p.Equal(fmt.Sprint(len(p.Ends(0).Events("ready"))), "5")
}

func TestReadinessComesAndGoes(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command: [sleep, "999"]
  readinessProbe: {exec: {command: [sh, -c, '! cat /v/sick 2>/dev/null']}, periodSeconds: 0.05, timeoutSeconds: 60, failureThreshold: 2}`)
	p.AwaitEvent("ready", "a", 1)
	p.Write("v/sick", "disk is full\n")
	p.AwaitEvent("unready", "a", 1)
	p.Contains(p.Story("ready", "probeFailed", "unready"), "ready a, probeFailed a, probeFailed a, unready a")
	p.Contains(p.Events("unready")[0].Message, "exit 1: disk is full")
}

func TestLivenessWaitsForStartupThenRestarts(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 1, `
apps:
- <<: *app
  name: a
  command: [sh, -c, 'trap "exit 0" TERM; sleep 0.3; touch /tmp/started; IDLE']
  onFailure: restart
  maxRestarts: 1
  startupProbe: {exec: {command: [test, -e, /tmp/started]}, timeoutSeconds: 60}
  livenessProbe: {exec: {command: [sh, -c, 'ls /tmp; exit 1']}, periodSeconds: 0.05, timeoutSeconds: 60, failureThreshold: 1}`, engine)
		p.Equal(p.Story("started", "stopping", "gaveUp"), "started a, stopping a, started a, stopping a, gaveUp a")
		p.Contains(p.App("a").State.Terminated.Message, "liveness probe failed: exit 1: started")
	})
}

func TestProbeThatCannotRunIsNotCounted(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps: [{<<: *app, name: a, command: [sleep, "999"], livenessProbe: {exec: {command: [nosuch]}, periodSeconds: 0.02, timeoutSeconds: 60, failureThreshold: 1}}]`)
	p.AwaitEvent("probeFailed", "a", 3)
	p.Equal(p.Story("stopping"), "")
	p.Equal(
		fmt.Sprint(
			strings.Count(
				p.Stop(143).Stderr(),
				`liveness probe could not be run, so it is not counted: "nosuch" is not in PATH`,
			),
		),
		"1",
	)
}

func TestHooksRunInOrderOverOneLayer(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for _, shared := range []bool{true, false} {
			p := podtest.Start(t, fmt.Sprintf(`
shareProcessNamespace: %t
apps:
- <<: *app
  name: a
  command: [sh, -c, 'trap "echo signal >>/steps; exit 0" USR2; echo main >>/steps; touch /up; IDLE']
  lifecycle:
    stopSignal: SIGUSR2
    preStart: {exec: {command: [sh, -c, 'echo preStart >>/steps; sleep 999 &']}}
    postStart: {exec: {command: [sh, -c, 'until [ -e /up ]; do sleep 0.05; done; echo postStart >>/steps; sleep 888 &']}}
    preStop: {exec: {command: [sh, -c, 'echo preStop >>/steps']}}
    postStop: {exec: {command: [cat, /steps]}}`, shared), engine)
			p.AwaitEvent("ready", "a", 1)
			p.Await(
				"postStart's daemon alone",
				func() bool { return running(p, "a", "sleep", "888") == 1 && running(p, "a", "sleep", "999") == 0 },
			)
			p.Equal(p.Stop(0).Stdout(), "preStart\nmain\npostStart\npreStop\nsignal\n")
		}
	})
}

func TestExitThatKillsAHookIsNoHookFailure(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
shareProcessNamespace: false
backoff: {initialSeconds: 0}
apps:
- <<: *app
  name: job
  onExit: restart
  maxRestarts: 40
  command: [sh, -c, 'until [ -e /hooked ]; do sleep 0.01; done']
  lifecycle: {postStart: {exec: {command: [sh, -c, 'touch /hooked; exec sleep 999']}}}`, "-q")
	p.Equal(p.Story("hookFailed"), "")
}

func TestHTTPHookAcceptsAnyStatus(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command: [httpd, -f, -vv, -p, "127.0.0.1:8080"]
  readinessProbe: {tcpSocket: {port: 8080}}
  lifecycle: {preStop: {httpGet: {port: 8080, path: /drain}}}`)
	p.AwaitEvent("ready", "a", 1)
	p.Stop(143).Contains(p.Stderr(), "url:/drain")
	p.Equal(p.Story("hookFailed"), "")
}

func TestFailedHooks(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 5, `
apps:
- {<<: *app, name: pre, command: [touch, /v/ran], lifecycle: {preStart: {exec: {command: [sh, -c, 'echo no licence; exit 5']}}}}
- {<<: *app, name: post, command: [sleep, "999"], lifecycle: {postStart: {exec: {command: [sh, -c, 'echo no cache; exit 6']}}}}`)
	p.Equal(
		fmt.Sprint(p.Exists("v/ran"), p.App("pre").State.Terminated),
		"false {5 0 PreStartHookError preStart hook failed: exit 5: no licence\n}",
	)
	p.Contains(p.App("post").State.Terminated.Message, "postStart hook failed: exit 6: no cache")
}

func TestStopDuringEachHookEndsThePod(t *testing.T) {
	t.Parallel()
	for _, hook := range []string{"preStart", "postStart", "preStop", "postStop"} {
		p := podtest.Start(t, `
apps: [{<<: *app, name: a, command: [sleep, "999"], lifecycle: {`+hook+`: {exec: {command: [sh, -c, 'touch /v/in; sleep 999']}}}}]`, "--grace=500ms")
		if strings.HasSuffix(hook, "Start") {
			p.AwaitFile("v/in")
		} else {
			p.AwaitEvent("started", "a", 1)
		}
		p.Stop(143).AwaitFile("v/in")
	}
}

func TestRestartAllRerunsInitAndKeepsVolumes(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
volumes: [{name: v, emptyDir: {}}]
apps:
- {<<: *app, name: setup, role: init, command: [sh, -c, 'echo setup >>/v/log']}
- <<: *app
  name: job
  command: [sh, -c, '[ $(wc -l </v/log) = 2 ] || exit 88; cat /v/log']
  restartPolicy: Never
  restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [88]}}]`)
	p.Equal(linesOf(p.Stdout(), "job"), "setup\nsetup\n")
}

func TestReportFollowsTheChainOfCauses(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 3, `
groups:
- name: root
  maxRestarts: 1
  members:
  - name: inner
    maxRestarts: 0
    members: [{<<: *app, name: db, command: [sh, -c, 'echo corrupt; exit 3'], readinessProbe: {tcpSocket: {port: 1}}}]
apps: [{<<: *app, name: web, after: [db], command: ["true"]}]`)
	p.Contains(p.Read("termination-log"),
		"cause: db exited with code 3 -> group inner gave up after 0 restarts -> group root gave up after 1 restart",
		"2 runs: corrupt", "web  never started: waiting for db to be ready")
	p.Equal(fmt.Sprint(p.Status().Groups), "[{root GroupGaveUp 1} {inner GroupGaveUp 0}]")
}
