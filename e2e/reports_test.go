package e2e

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// followLogs runs `podinit logs -f` until the pod ends, with its output in the named file.
func followLogs(p *podtest.Pod, file string, args ...string) (wait func()) {
	out, err := os.Create(p.Path(file))
	p.Must(err)
	cmd := p.Command(append([]string{"logs", "-f"}, args...)...)
	cmd.Stdout = out
	p.Must(cmd.Start(), out.Close())
	return func() { p.Must(cmd.Wait()) }
}

func endsWithRecord(p *podtest.Pod, code int) {
	if got := p.Wait(); got != code {
		p.Fatalf("exit code %d, want %d", got, code)
	}
}

func TestLogsShowALineThatHasNoNewlineYet(t *testing.T) {
	t.Parallel()
	const await = "await() { until [ -e /v/$1 ]; do sleep 0.02; done; }; "
	p := podtest.New(t, `
apps:
- {<<: *app, name: a, command: [sh, -c, '`+await+`printf loading; await 1; printf ...; await 3; echo done; await 4']}
- {<<: *app, name: b, command: [sh, -c, '`+await+`await 2; echo between']}`).Keep().Start()
	p.AwaitEvent("started", "a", 1)
	waitAll, waitOne := followLogs(p, "all"), followLogs(p, "one", p.Name+"/a")
	shown := func(all, one string) {
		p.Await(all, func() bool { return p.Read("all") == all && p.Read("one") == one })
	}
	shown("a | loading", "loading")
	p.Equal(p.Do(0, "logs"), "a | loading\n")
	p.Equal(p.Do(0, "logs", p.Name+"/a"), "loading")
	p.Contains(p.Do(0, "logs", "-o", "json"), `"message":"loading","partial":true`)
	p.Write("v/1", "")
	shown("a | loading...", "loading...")
	p.Write("v/2", "")
	shown("a | loading...\nb | between\n", "loading...")
	p.Write("v/3", "")
	shown("a | loading...\nb | between\na | loading...done\n", "loading...done\n")
	p.Write("v/4", "")
	endsWithRecord(p, 0)
	waitAll()
	waitOne()

	// Once it has ended, nothing shows that the line came in pieces.
	const whole = "b | between\na | loading...done\n"
	p.Equal(p.Stdout(), whole)
	p.Equal(p.Do(0, "logs"), whole)
	p.Equal(p.Do(0, "logs", "--tail", "1"), "a | loading...done\n")
	p.Contains(p.Do(0, "logs", "-o", "json"), `"message":"loading...done"}`)
}

func TestEventsAndWhyNameAnOOMKill(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
apps:
- <<: *app
  name: hog
  onFailure: restart
  resources: {limits: {memory: 16Mi}}
  command: [sh, -c, '[ -e /v/once ] && exec sleep 999; touch /v/once; echo one; echo two; exec dd if=/dev/zero of=/dev/null bs=64M']`)
	p.Keep().Start().AwaitEvent("started", "hog", 2)
	killed := regexp.MustCompile(`killed at \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ after \S+: out of memory \(limit 16Mi\)`)
	live := p.Do(0, "why")
	p.Signal(syscall.SIGTERM)
	endsWithRecord(p, 143)
	for _, why := range []string{live, p.Do(0, "why")} {
		if !killed.MatchString(why) {
			p.Fatalf("why does not say when the app ran out of memory:\n%s", why)
		}
	}
	p.Contains(p.Do(0, "events"), "Z hog exited (exit 137, OOMKilled) - out of memory (limit 16Mi): two\n")
}

func TestARequestedStopIsNoFailure(t *testing.T) {
	t.Parallel()
	for how, stop := range map[string]func(*podtest.Pod){
		"by SIGTERM": func(p *podtest.Pod) { p.Signal(syscall.SIGTERM) },
		"on request": func(p *podtest.Pod) { p.Do(0, "stop") },
	} {
		p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`).Keep().Start()
		p.AwaitEvent("started", "a", 1)
		stop(p)
		endsWithRecord(p, 143)
		p.Contains(p.Stderr(), "pod "+p.Name+" was stopped "+how+" (exit 143)\n")
		requested := strings.Contains(p.Do(0, "status", "-o", "json"), `"stopRequested": true`)
		p.Equal(strconv.FormatBool(requested), strconv.FormatBool(how == "on request"))
		said := p.Stderr() + p.Read("termination-log")
		for _, command := range []string{"ps", "status", "why", "events"} {
			said += p.Do(0, command)
		}
		if text := strings.ToLower(said); strings.Contains(text, "fail") || strings.Contains(text, "error") {
			p.Fatalf("a stop %s is reported as a failure:\n%s", how, said)
		}
	}
}
