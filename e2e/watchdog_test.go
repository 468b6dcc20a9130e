package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// startTrapping starts a pod whose app notes a TERM in v/term, and then ends.
func startTrapping(t *testing.T, grace string) *podtest.Pod {
	p := podtest.Start(t, `
terminationGracePeriodSeconds: `+grace+`
apps:
- <<: *app
  name: a
  command: [sh, -c, 'trap "touch /v/term; exit 0" TERM; touch /v/up; sleep 999 & wait']`)
	p.AwaitFile("v/up")
	return p
}

// freezePod freezes PID 1 and the apps in a way that SIGCONT does not undo.
func freezePod(t *testing.T, p *podtest.Pod) {
	for _, dir := range p.Cgroups() {
		if _, err := os.Stat(filepath.Join(dir, "cgroup.freeze")); err == nil {
			p.Must(os.WriteFile(filepath.Join(dir, "cgroup.freeze"), []byte("1"), 0))
			return
		}
	}
	podtest.Missing(t, "cgroup v2")
}

func TestAStoppedPid1StillStopsItsAppsOnTERM(t *testing.T) {
	t.Parallel()
	p := startTrapping(t, "30")
	p.Must(syscall.Kill(p.Init(), syscall.SIGSTOP))
	p.Stop(0).AwaitFile("v/term")
}

func TestASilentPid1IsKilledAfterItsGracePeriod(t *testing.T) {
	t.Parallel()
	p := startTrapping(t, "1")
	freezePod(t, p)
	// These would fill the link to PID 1, and must not hold up the stop.
	for range 600 {
		p.Signal(syscall.SIGWINCH)
		time.Sleep(time.Millisecond)
	}
	asked := time.Now()
	p.Stop(125).Contains(p.Stderr(), "PID 1 did not answer a stop, so it was killed")
	if took := time.Since(asked); took < 9*time.Second {
		p.Fatalf("PID 1 was killed after only %v", took)
	}
}

func TestASilentPid1IsKilledOnASecondINT(t *testing.T) {
	t.Parallel()
	p := startTrapping(t, "3600")
	freezePod(t, p)
	// Two signals that arrive together count as one.
	for range 5 {
		p.Signal(syscall.SIGINT)
		time.Sleep(100 * time.Millisecond)
	}
	p.Ends(125).Contains(p.Stderr(), "PID 1 did not answer a stop, so it was killed")
}
