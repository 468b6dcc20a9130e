package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

func TestKnativeScalesFromZeroToItsLimitAndBack(t *testing.T) {
	s := startKnative(t, "AS/max-scale: '2', AS/window: 100ms, podinit/queue-depth: '4'",
		"containerConcurrency: 1, containers: [{SERVE}]")
	atZero := func() {
		s.Await("no instance", func() bool { return s.status().Instances == 0 && len(s.servers()) == 0 })
	}
	atZero()
	first, second := s.hold(), s.hold()
	if first.instance() == second.instance() {
		s.Fatalf("one instance has two requests")
	}
	var queued []*heldRequest
	for len(queued) < 4 {
		queued = append(queued, s.hold())
		s.await("a queued request", func(now knativeStatus) bool { return now.RequestsQueued == len(queued) })
	}
	s.Equal(s.get("/"), "503 too many requests are waiting for an instance\n")
	now := s.status()
	s.Equal(fmt.Sprint(now.Instances, now.RequestsInFlight, len(s.servers())), "2 2 2")
	first.finish()
	for _, next := range queued {
		s.Equal(next.instance(), first.instance())
		next.finish()
	}
	second.finish()
	atZero()
	s.answersAs(1)
	s.Stop(0)
}

func TestKnativeKeepsItsMinScale(t *testing.T) {
	s := startKnative(t, "AS/min-scale: '2', AS/window: 10ms", "containerConcurrency: 1, containers: [{SERVE}]")
	s.Equal(fmt.Sprint(s.status().ReadyInstances), "2")
	held := []*heldRequest{s.hold(), s.hold(), s.hold()}
	for _, h := range held {
		h.instance()
	}
	s.Equal(fmt.Sprint(len(s.servers())), "3")
	for _, h := range held {
		h.finish()
	}
	s.Await("one instance to stop", func() bool { return len(s.servers()) == 2 })
	s.answersAs(1)
	s.Equal(fmt.Sprint(s.status().Instances), "2")
}

func TestKnativeTimeouts(t *testing.T) {
	s := startKnative(t, "AS/max-scale: '1'",
		"containerConcurrency: 1, timeoutSeconds: 3, idleTimeoutSeconds: 5, containers: [{SERVE}]")
	s.Equal(s.get("/silent"), "504 the instance did not begin to answer within the service's timeout\n")
	// An answer that has begun outlasts timeoutSeconds, but not a silence of idleTimeoutSeconds.
	held := s.hold()
	held.instance()
	s.Equal(s.get("/"), "504 no instance became free within the service's timeout\n")
	if _, err := io.ReadAll(held.response.Body); err == nil {
		s.Fatalf("a silent answer ended as if it were whole")
	}
	s.Must(held.body.Close())
	s.answersAs(1)
}

// freezesAndThaws also holds that a stop reaches a frozen app.
func freezesAndThaws(t *testing.T, means, wrapper string) {
	s := newKnative(t, "podinit/freeze-after: 50ms", "containers: [{SERVE}]")
	if wrapper != "" {
		s.Wrap(wrapper)
	}
	server := s.start().servers()
	for range 3 {
		s.Equal(s.awaitFrozen(), means)
		s.answersAs(1)
	}
	s.awaitFrozen()
	s.Equal(fmt.Sprint(s.status().FrozenInstances, s.servers()), fmt.Sprint(1, server))
	if testing.Short() {
		s.Stop(0).Contains(s.Stdout(), "got SIGTERM")
		return
	}

	// Commands for the instance itself reach it too.
	held := s.hold()
	instance := held.instance()
	held.finish()
	s.awaitFrozen()
	s.Equal(s.Do(0, "exec", instance, "--", "sh", "-c", "sleep 1.2; echo awake"), "awake\n")
	s.awaitFrozen()
	s.Do(0, "stop", instance)

	s.answersAs(1)
	s.awaitFrozen()
	s.Stop(0)
	s.Equal(fmt.Sprint(strings.Count(s.Stdout(), "got SIGTERM")), "2")
}

func TestCgroupFreezesAKnativeInstance(t *testing.T) {
	t.Parallel()
	if podtest.User() == podtest.Bare {
		freezesAndThaws(t, "signal", "")
	} else {
		freezesAndThaws(t, "cgroup", "")
	}
}

func TestAFrozenPodThawsItselfToStop(t *testing.T) {
	t.Parallel()
	s := &knativeService{Pod: podtest.New(t, "")}
	s.Write("pod.yaml", "apps: [{name: a, rootfs: fs, command: [payload, serve, "+s.Name+
		"], readinessProbe: {tcpSocket: {port: 8080}}}]")
	s.Start().AwaitEvent("ready", "a", 1)
	// The socket's whole path may be too long for an address.
	dir, err := os.Open(s.Path("state/pods/" + s.Name))
	s.Must(err)
	defer func() { _ = dir.Close() }()
	conn, err := net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd()))
	s.Must(err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, "POST /v1/freeze HTTP/1.1\r\nHost: pod\r\n\r\n")
	s.Must(err)
	s.awaitFrozen()
	s.Stop(0).Contains(s.Stdout(), "got SIGTERM")
	answer, err := io.ReadAll(conn)
	s.Must(err)
	s.Contains(string(answer), "HTTP/1.1 200 OK")
}

func TestKnativeFreezesOnCgroupV1(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/sys/fs/cgroup/pids/tasks"); err != nil {
		t.Log("this host has no cgroup v1; the user without a cgroup takes the same path")
		podtest.RerunAs(t, podtest.Bare, "TestCgroupFreezesAKnativeInstance")
		return
	}
	freezesAndThaws(t, "signal", `exec unshare -m sh -c 'umount /sys/fs/cgroup/unified; exec "$@"' sh "$@"`)
}

func TestKnativeWithoutRoot(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Bare, "TestCgroupFreezesAKnativeInstance", "TestKnativeOutlivesItsController")
}

func TestKnativeNeitherFreezesNorStopsAnInstanceWithARequest(t *testing.T) {
	s := startKnative(t, "podinit/freeze-after: 10ms, AS/window: 50ms",
		"containerConcurrency: 1, containers: [{SERVE}]")
	held := s.hold()
	held.instance()
	// A second instance comes and goes, which takes longer than both limits.
	s.answersAs(1)
	s.Await("the second instance to stop", func() bool { return len(s.servers()) == 1 })
	s.Equal(s.frozenBy(), "")

	s.Signal(syscall.SIGTERM)
	s.Await("new requests to be turned away", func() bool { return !strings.HasPrefix(s.get("/"), "200") })
	held.finish()
	s.Ends(0)
}

func TestKnativeStopsWithinAGivenGracePeriod(t *testing.T) {
	s := startKnative(t, "", "timeoutSeconds: 600, containers: [{SERVE}]")
	s.hold().instance()
	s.Do(0, "stop", "-t", "200ms", s.Name)
	s.Ends(0).Equal(fmt.Sprint(s.servers()), "[]")
}

func TestKnativeLetsAStartingInstanceSetItsHandler(t *testing.T) {
	t.Parallel()
	s := newKnative(
		t,
		"",
		"timeoutSeconds: 20, containers: [{image: fs, command: [sh, -c, 'echo booting; sleep 0.3; exec payload serve']}]",
	)
	s.Start().Await("the start", func() bool { return strings.Contains(s.Stdout(), "booting") })
	s.Stop(0).Contains(s.Stdout(), "got SIGTERM")
}

func TestKnativeProbesSpareAFrozenInstance(t *testing.T) {
	const timeout = 4 * time.Second
	s := startKnative(
		t,
		"podinit/freeze-after: 300ms",
		"containers: [{SERVE, startupProbe: {}, livenessProbe: {httpGet: {path: /probe}, periodSeconds: 0.001, timeoutSeconds: 4, failureThreshold: 1}}]",
	)
	server := s.servers()
	s.awaitFrozen()
	// The probe that was in flight times out meanwhile.
	time.Sleep(timeout + timeout/8)
	s.Equal(fmt.Sprint(s.frozenBy() != "", s.servers()), fmt.Sprint(true, server))
	// The probes go on after the thaw, and add to the count of these requests.
	asked, counted := 0, 0
	_, _ = fmt.Sscanf(s.get("/probe"), "200 %d", &asked)
	s.Await("a probe", func() bool {
		_, _ = fmt.Sscanf(s.get("/probe"), "200 %d", &counted)
		asked++
		return counted > asked+1
	})
	s.Equal(fmt.Sprint(s.servers()), fmt.Sprint(server))
}

func TestKnativeAppliesRevisionsWithoutAFailedRequest(t *testing.T) {
	s := startKnative(t, "", "containerConcurrency: 3, containers: [{SERVE}]")
	var load sync.WaitGroup
	var over atomic.Bool
	var latest atomic.Value
	for range 4 {
		load.Go(func() {
			for !over.Load() {
				// net/http does not repeat a POST.
				answer := s.ask(http.MethodPost, "/", strings.NewReader("x"))
				latest.Store(answer)
				if !strings.HasPrefix(answer, "200 ") {
					t.Errorf("a request got %q", answer)
					return
				}
			}
		})
	}
	defer load.Wait()
	defer over.Store(true)
	old := s.hold()
	old.instance()
	for revision := 2; revision <= 4; revision++ {
		s.apply(0, "", fmt.Sprintf("containerConcurrency: %d, containers: [{SERVE}]", revision+2))
		s.Do(0, "rollout", "status", s.Name)
		s.answersAs(revision)
	}
	old.finish()
	s.Do(0, "rollout", "undo", s.Name)
	s.Await("the earlier template", func() bool { return latest.Load() == "200 "+s.Name+"-00005" })
	s.Await("the old instances to stop", func() bool { return len(s.servers()) == s.status().Instances })
}

func TestKnativeOutlivesItsController(t *testing.T) {
	t.Parallel()
	s := newKnative(t, "podinit/freeze-after: 50ms", "containers: [{SERVE}]")
	t.Cleanup(func() { _ = s.Command("rm", "--force", s.Name).Run() })
	s.Do(0, "apply", "pod.yaml", "--name", s.Name, "--image", "fs=./fs")
	s.Do(0, "wait", "--for", "ready", s.Name)
	s.url = s.status().URL
	server := s.servers()
	s.awaitFrozen()

	s.KillController()
	s.Equal(s.status().URL, s.url)
	s.answersAs(1)
	s.awaitFrozen()
	s.Equal(fmt.Sprint(s.servers()), fmt.Sprint(server))
	s.Do(0, "stop", s.Name)
	s.Equal(fmt.Sprint(s.servers()), "[]")
}

func TestExampleKnativeWakesFromZero(t *testing.T) {
	p := example(t, "knative.yaml")
	p.Cmd.Args = append(p.Cmd.Args, "--image", "busybox=/")
	s := (&knativeService{Pod: p, client: &http.Client{Transport: &http.Transport{}}}).start()
	first := s.get("/")
	s.await("a freeze", func(now knativeStatus) bool { return now.FrozenInstances == 1 })
	s.await("no instance", func(now knativeStatus) bool { return now.Instances == 0 })
	second := s.get("/")
	s.Contains(second, "200 hello from "+s.Name+"-00001, instance "+s.Name)
	if second == first {
		s.Fatalf("the same instance answered")
	}
	s.Stop(0)
}

func TestKnativeKeepsFewRecords(t *testing.T) {
	t.Parallel()
	s := newKnative(t, "AS/window: 1ms", "containers: [{SERVE}]")
	s.Keep()
	s.start()
	const instances, kept = 13, 10
	for s.Count("exited", "") < instances {
		ended := s.Count("exited", "")
		s.answersAs(1)
		s.AwaitEvent("exited", "", ended+1)
	}
	s.Await("the oldest records to go", func() bool {
		records, _ := os.ReadDir(s.Path("state/pods"))
		return len(records) == kept
	})
	s.Contains(s.Do(0, "logs", s.Name), "got SIGTERM")
}
