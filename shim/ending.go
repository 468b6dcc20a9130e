package shim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/policy"
)

// An ending is the result of a policy that has finished.
type ending struct {
	failed bool
	code   int
	report string
	// stopsAll says that the policy has stopped the Pod, which takes the containers that it does not name too.
	// Otherwise its own have only run out.
	stopsAll bool
	// othersStopped is set once that has been set in motion.
	othersStopped bool
}

func newEnding(p *policy.Pod, stopsAll bool) *ending {
	status := p.Status()
	return &ending{
		failed:   status.Phase == policy.Failed,
		code:     status.ExitCode,
		report:   p.Report(),
		stopsAll: stopsAll,
	}
}

func (e *ending) headline() string {
	line, _, _ := strings.Cut(e.report, "\n")
	return line
}

// A verdict is what containerd is told of a task's end.
type verdict struct {
	code int
	oom  bool
	// message, unless empty, replaces the container's termination message.
	message string
}

const (
	// codeTerminated is for a container that never ran, as if the signal had ended it.
	codeTerminated = 128 + int(unix.SIGTERM)
	reasonOOM      = "OOMKilled"
)

// ownVerdict is that of an app which has ended while the Pod goes on.
func ownVerdict(gone *policy.Gone, withdrawn bool, why func() string) verdict {
	exit := gone.Exit
	if exit == nil {
		return verdict{code: codeTerminated, message: why()}
	}
	v := verdict{code: exit.Code, oom: exit.Reason == reasonOOM}
	if exit.Failed() && !withdrawn {
		v.code, v.message = cmp.Or(v.code, 1), why()
	}
	return v
}

// verdict is that of a container which ends with the Pod. The kubelet calls a Pod Succeeded only if all its
// containers exit 0, and under OnFailure restarts only the others. So all follow the policy's result, and the
// report has the real codes.
func (e *ending) verdict(gone *policy.Gone) verdict {
	var v verdict
	if exit := gone.Exit; exit != nil {
		v.code, v.oom = exit.Code, exit.Reason == reasonOOM
	}
	switch {
	case e.failed && !e.stopsAll && gone.Exit != nil && !gone.Exit.Failed() && !gone.Stopped:
		// It has done its job, and another's failure has not cut it short.
	case e.failed:
		v.code, v.message = cmp.Or(v.code, e.code), e.report
	case gone.Exit == nil || gone.Stopped || v.code != 0:
		v = verdict{message: e.report}
		if gone.Exit != nil {
			v.message += fmt.Sprintf("this container's own exit code was %d\n", gone.Exit.Code)
		}
	}
	return v
}

// endTasks gives their final exits to the tasks whose apps are gone. While the Pod stops they wait
// for its end, which their termination messages are to tell. It runs on the loop.
func (s *supervisor) endTasks() {
	p := s.loop.Policy()
	for _, a := range s.apps {
		t := a.task()
		var v verdict
		switch {
		case t == nil || a.gone == nil:
			continue
		case a.withdrawn || s.ending == nil && !p.Status().Stopping:
			v = ownVerdict(a.gone, a.withdrawn, p.Why)
		case s.ending != nil:
			v = s.ending.verdict(a.gone)
		default:
			continue
		}
		a.detach()
		t.abandon(v)
	}
	if end := s.ending; end != nil && end.stopsAll && !end.othersStopped {
		end.othersStopped = true
		go s.service.stopUnsupervised(end)
	}
}

// conclude ends a supervised task, which may still have a process that waits for its start.
func (t *task) conclude(v verdict) {
	t.changing.Lock()
	defer t.changing.Unlock()
	t.drain()
	t.currentProcess().Wait()
	t.finishAs(v)
}

func (t *task) finishAs(v verdict) {
	if v.message != "" {
		if err := t.terminationLog.write(v.message); err != nil {
			t.service.log.Warnf("container %s: %v", t.label(), err)
		}
	}
	t.finish(v.code, v.oom)
}

// stopUnsupervised stops the containers that the annotation does not name, as their Pod has ended.
func (s *service) stopUnsupervised(end *ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		if t != nil && t != s.sandbox && t.app == nil {
			go t.stopWithPod(end)
		}
	}
}

func (t *task) stopWithPod(end *ending) {
	if t.currentProcess().Ended() {
		return
	}
	t.podEnding.Store(end)
	_ = t.kill(int(unix.SIGTERM), false)
	select {
	case <-t.ended:
	case <-time.After(t.grace):
		_ = t.kill(int(unix.SIGKILL), true)
	}
}
