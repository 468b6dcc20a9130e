package workload

import (
	"fmt"
	"syscall"
	"testing"
)

// failer waits for /v/fail, and then fails each time that it is run.
var failer = template("echo >> /v/runs; until [ -e /v/fail ]; do sleep 0.02; done; exit 3",
	"restartPolicy: OnFailure,", "")

// withoutController keeps the controller paused from before work until the pods have ended.
func (s subject) withoutController(work func()) {
	controller := s.Controller()
	s.Must(syscall.Kill(controller, syscall.SIGSTOP))
	work()
	s.Await("the pods to end", func() bool { return len(s.inits()) == 0 })
	s.Must(syscall.Kill(controller, syscall.SIGCONT))
}

func TestAJobsLimitsHoldWithoutItsController(t *testing.T) {
	t.Parallel()
	t.Run("backoffLimit", func(t *testing.T) {
		s := newSubject(t, "")
		s.apply(0, job("backoffLimit: 3", failer), "--max-backoff", "0")
		s.AwaitFile("v/runs")
		s.withoutController(func() { s.Write("v/fail", "") })
		s.Do(3, "wait", s.Name)
		s.Equal(tally(s.job()), "Failed BackoffLimitExceeded: 0 succeeded [], 1 failed")
		s.Equal(fmt.Sprint(s.lines("v/runs")), "4")
	})
	t.Run("parallel pods and a killed controller", func(t *testing.T) {
		s := newSubject(t, "")
		s.apply(0, job("backoffLimit: 2; parallelism: 2; completions: 9", failer), "--max-backoff", "0")
		s.Await("both pods", func() bool { return s.lines("v/runs") == 2 })
		s.KillNamespaces()
		s.Write("v/fail", "")
		s.Await("the pods to end", func() bool { return len(s.inits()) == 0 })
		s.Do(0, "resume")
		s.Do(3, "wait", s.Name)
		s.Equal(tally(s.job()), "Failed BackoffLimitExceeded: 0 succeeded [], 2 failed")
		s.Equal(fmt.Sprint(s.lines("v/runs")), "6")
	})
	t.Run("activeDeadlineSeconds", func(t *testing.T) {
		s := newSubject(t, "")
		s.apply(0, job("activeDeadlineSeconds: 3; backoffLimit: 0", template("echo > /v/up; "+idler, never, "")))
		s.AwaitFile("v/up")
		s.withoutController(func() {})
		s.Do(124, "wait", s.Name)
		s.Equal(tally(s.job()), "Failed DeadlineExceeded: 0 succeeded [], 1 failed")
	})
	t.Run("limits that an apply has raised", func(t *testing.T) {
		s := newSubject(t, "")
		s.apply(0, job("backoffLimit: 1; activeDeadlineSeconds: 4", failer), "--max-backoff", "0")
		s.apply(0, job("backoffLimit: 5", failer), "--max-backoff", "0")
		s.AwaitFile("v/runs")
		s.Do(124, "wait", s.Name, "--timeout", "5s")
		s.withoutController(func() { s.Write("v/fail", "") })
		s.Do(3, "wait", s.Name)
		s.Equal(fmt.Sprint(s.lines("v/runs")), "6")
	})
}
