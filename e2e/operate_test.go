package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"podinit/internal/podtest"
)

const shop = `
x-serve: &serve [sh, -c, 'trap "echo hup" HUP; trap "exit 0" TERM; echo up; touch /up; IDLE']
x-ready: &ready {exec: {command: [test, -e, /up]}, timeoutSeconds: 60}
apps:
- {<<: *app, name: setup, role: init, command: [echo, prepared]}
groups:
- name: stack
  strategy: rest_for_one
  maxRestarts: 0
  members:
  - {<<: *app, name: db, command: *serve, readinessProbe: *ready}
  - {<<: *app, name: web, after: [db], command: *serve, readinessProbe: *ready}`

func detachedShop(t *testing.T, flags ...string) *podtest.Pod {
	p := podtest.New(t, shop, flags...).Keep().Detach()
	p.Do(0, "wait", "--for", "ready")
	return p
}

func matches(p *podtest.Pod, text string, patterns ...string) {
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			p.Fatalf("nothing matches %q in\n%s", pattern, text)
		}
	}
}

func TestDetachedPodFromStartToRemoval(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	p.Equal(p.Stdout()+p.Stderr(), p.Name+"\n")
	matches(p, p.Do(0, "ps"), `^`+p.Name+` +2/2 +Running +0 +\d+s$`)
	matches(
		p,
		p.Do(0, "status"),
		`^setup \(init\) +ended `,
		`^stack \(rest_for_one\) +up +2/2 `,
		`^└─ web +running for \d+s +yes +0 +\d+\.\dMi +\d\.\d\ds +-$`,
	)
	p.Equal(p.Do(0, "logs"), "setup | prepared\ndb    | up\nweb   | up\n")
	p.Contains(p.Do(125, "rm", p.Name), "is running; stop it first")

	// The policy is enforced with no launcher.
	crash(p, "db")
	p.Do(137, "wait")
	p.Equal(fmt.Sprint(p.Cgroups(), p.Exists("state/pods/"+p.Name+"/layers")), "[] false")
	matches(p, p.Do(0, "ps"), `Failed \(exit 137\)`)
	p.Contains(p.Do(0, "why"), "group stack gave up after 0 restarts", "exit 137 (SIGKILL)")
	matches(p, p.Do(0, "events", "db"), `Z db exited \(exit 137\)`)
	p.Equal(p.Do(0, "events", "-o", "json"), p.Read("events"))
	p.Equal(p.Do(0, "status", "-o", "json"), p.Read("result"))
	p.Contains(p.Do(125, "restart", "db"), "has ended")
	p.Do(0, "stop")

	p.Do(0, "rm", p.Name)
	p.Equal(fmt.Sprint(p.Remains(), p.Do(0, "ps")), "[]POD  READY  STATUS  RESTARTS  AGE\n")
}

func TestStopClearsUpBehindAnExitingPid1(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`).Detach()
	for range 100 {
		p.Do(0, "stop")
		p.Do(0, "run", "-d", "--rm", "--name", p.Name, "pod.yaml")
	}
	p.Do(0, "stop")
	p.Equal(fmt.Sprint(p.Remains()), "[]")
}

func TestDetachReportsASetUpFailure(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, "securityContext: {sysctls: [{name: net.ipv4.nosuch, value: 1}]}\n"+shop, "-d").Keep()
	p.Start().Ends(125).Contains(p.Stderr(), "sysctl net.ipv4.nosuch")
}

func TestManualRequestsSpendNoBudget(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	p.Do(0, "signal", "HUP", "db")
	p.Await("the handler", func() bool { return p.Do(0, "logs", "db") == "up\nhup\n" })

	p.Do(0, "stop", p.Name+"/web")
	p.Do(0, "stop", "web")
	matches(p, p.Do(0, "status", "web"), `^web +stopped on request `)
	p.Do(124, "wait", "--for", "ready", "--timeout", "0")
	p.Do(124, "wait", "--for", "ready", "--timeout", "50ms")
	p.Do(0, "wait", "--for", "ready", "--timeout", "0", "db")
	p.Contains(p.Do(125, "exec", "web", "--", "true"), "web is not running")
	p.Do(0, "start", "web")

	for _, target := range []string{"db", "stack", p.Name} {
		p.Do(0, "wait", "--for", "ready")
		p.Do(0, "restart", target)
	}
	p.Do(0, "wait", "--for", "ready")
	p.Equal(fmt.Sprint(p.Live("setup").RestartCount, p.Live("db").RestartCount, p.Live("web").RestartCount), "1 3 3")
	p.Do(0, "stop")
	p.Equal(fmt.Sprint(p.Status().Phase, p.Cgroups()), "Succeeded[]")
}

func TestARequestSetsItsOwnGracePeriod(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
terminationGracePeriodSeconds: 9999
apps: [{<<: *app, name: a, command: [sh, -c, 'trap "" TERM; touch /v/up; IDLE']}]`).Keep().Detach()
	p.AwaitFile("v/up")
	p.Contains(p.Do(125, "stop", "-t", "soon"), `--grace: "soon" is not a duration`)
	p.Do(0, "restart", "-t", "50ms", "a")
	p.Equal(p.Live("a").LastState.Terminated.Reason, "GracePeriodExpired")
	p.Do(0, "stop", "-t", "0")
	p.Do(137, "wait", p.Name)
}

func TestAttachedPodAnswersToo(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, shop)
	p.AwaitEvent("ready", "web", 1)
	p.Await("its log", func() bool { return p.Do(0, "logs", "web") == "up\n" })
	p.Do(0, "rm", "-f", p.Name)
	p.Ends(0)
}

func TestBackOffAndPreviousLogs(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
backoff: {initialSeconds: 100}
apps:
- <<: *app
  name: a
  onFailure: restart
  command: [sh, -c, 'echo x >>/v/n; n=$(wc -l </v/n); echo run $n; [ $n = 3 ] && exec sleep 999; printf "\033[2Jbad\tluck" >/dev/termination-log; exit 3']`).Detach()
	p.AwaitEvent("backoff", "a", 1)
	matches(p, p.Do(0, "status"), `^a +will restart in \d+s +no +1 .* 3 \(Error\) \d+s ago: \\x1b\[2Jbad\\tluck$`)
	p.Contains(p.Do(0, "why")+p.Do(0, "events"), `\x1b[2Jbad`)
	p.Await("the second run's log", func() bool { return p.Do(0, "logs", "--previous") == "run 2\n" })

	p.Do(0, "start", "a")
	p.Await("the third run's log", func() bool { return p.Do(0, "logs", "--tail", "2") == "run 2\nrun 3\n" })
	p.Equal(p.Do(0, "logs", "--previous"), "run 2\n")
	var last struct{ Time, App, Message string }
	p.Must(json.Unmarshal([]byte(p.Do(0, "logs", "--tail=1", "-o", "json")), &last))
	p.Equal(p.Do(0, "logs", "--since", last.Time)+p.Do(0, "logs", "--since", "1h", "--tail", "0"), "run 3\n")

	// With --rm, nothing is kept.
	p.Do(0, "stop")
	p.Equal(fmt.Sprint(p.Remains()), "[]")
}

func TestLogsRotateAndAStalledFollowerSlowsNothing(t *testing.T) {
	t.Parallel()
	const lines = 600_000
	p := podtest.New(t, fmt.Sprintf(`apps: [{<<: *app, name: a, command: [sh, -c, 'echo 0; until [ -e /v/go ]; do sleep 0.05; done; seq %d']}]`, lines)).
		Keep().
		Detach()
	follower := p.Command("logs", "-f")
	pipe, err := follower.StdoutPipe()
	p.Must(err, follower.Start())
	scanner := bufio.NewScanner(pipe)
	scanner.Scan()
	p.Write("v/go", "")
	p.Do(0, "wait")

	stored := len(p.Read("state/pods/"+p.Name+"/record/a.log")) + len(p.Read("state/pods/"+p.Name+"/record/a.log.1"))
	kept := strings.Fields(p.Do(0, "logs"))
	if stored > 10<<20 || stored < 5<<20 || kept[0] != strconv.Itoa(lines-len(kept)+1) {
		p.Fatalf("%d bytes are stored; %d lines from %s", stored, len(kept), kept[0])
	}
	latest := 0
	for scanner.Scan() {
		number, _ := strconv.Atoi(scanner.Text())
		if number <= latest {
			p.Fatalf("line %q follows %d", scanner.Text(), latest)
		}
		latest = number
	}
	p.Must(follower.Wait())
	p.Equal(strconv.Itoa(latest), strconv.Itoa(lines))
}

func TestEventsFollowEndsWithThePod(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	follower := p.Command("events", "-f", "-o", "json")
	pipe, err := follower.StdoutPipe()
	p.Must(err, follower.Start())
	reader := bufio.NewReader(pipe)
	first, err := reader.ReadString('\n')
	p.Do(0, "stop")
	rest, restErr := io.ReadAll(reader)
	p.Must(err, restErr, follower.Wait())
	p.Equal(first+string(rest), p.Read("events"))
}

func TestMetricsParse(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	p.Do(0, "restart", "web")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(p.Do(0, "metrics")))
	p.Must(err)
	restarts := map[string]float64{}
	for _, sample := range families["podinit_app_restarts_total"].GetMetric() {
		restarts[sample.GetLabel()[1].GetValue()] = sample.GetCounter().GetValue()
	}
	p.Equal(
		fmt.Sprint(restarts, families["podinit_app_memory_bytes"].GetMetric()[0].GetGauge().GetValue() > 0),
		"map[db:0 setup:0 web:1] true",
	)
}

func TestUnknownTargetsAndCompletion(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	p.Contains(
		p.Do(125, "logs", "wbe", "--tail", "1"),
		`no pod, app or group named "wbe"; there is: `+p.Name+", setup, db, web, stack",
	)
	p.Contains(
		p.Do(125, "restart", "db", p.Name+"/stak"),
		`no app or group in `+p.Name+` named "stak"; did you mean stack?`,
	)
	p.Contains(p.Do(125, "status", p.Name[:8]+"/db"), "did you mean "+p.Name+"?")
	p.Contains(p.Do(125, "exec", "--", "true"), "name an app of "+p.Name+": setup, db, web")
	p.Contains(p.Do(125, "signal", "HOP"), `"HOP" is not a signal`)
	p.Equal(fmt.Sprint(p.Live("db").RestartCount), "0")

	complete := func(words string) string {
		bash := p.Command()
		bash.Path, bash.Args = "/bin/bash", []string{
			"bash",
			"-c",
			`source <(podinit completion bash); COMP_WORDS=(podinit ` + words + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _podinit; echo "${COMPREPLY[@]}"`,
		}
		bash.Env = append(os.Environ(), "PODINIT_ROOT=state", "PATH="+podtest.Files(t))
		return strings.TrimSpace(output(p, bash))
	}
	p.Equal(complete("sta")+"|"+complete("logs --pre")+"|"+complete("image p"), "status start|--previous|pull prune")
	p.Equal(complete("rm t")+"|"+complete("logs --tail 5 "+p.Name+"/s"), p.Name+"|"+p.Name+"/setup "+p.Name+"/stack")
}

func TestKilledPid1IsLostAndCollected(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	p.Await("its log", func() bool { return p.Do(0, "logs", "web") == "up\n" })
	p.Must(syscall.Kill(p.Init(), syscall.SIGKILL))
	p.Await("the truth", func() bool { return strings.Contains(p.Do(0, "ps"), " Lost ") })
	p.Contains(p.Do(0, "why"), "it left no result")
	p.Equal(p.Do(0, "logs", p.Name+"/web"), "up\n")
	p.Equal(p.Do(0, "gc")+"|"+p.Do(0, "gc")+fmt.Sprint(p.Remains()), p.Name+"\n|[]")
}
