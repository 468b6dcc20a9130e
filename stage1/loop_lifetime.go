package stage1

import (
	"cmp"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/internal/record"
	"podinit/policy"
)

// minOutputTimeout is how long a stopped pod waits for its reader, even when its
// grace period is already over.
const minOutputTimeout = 2 * time.Second

// supervise runs a pod that has been set up: it opens the control socket, runs the loop, and
// then writes the pod's record and the rest of its output. begun, unless nil, is called once
// the socket answers.
func (l *loop) supervise(config *link.Config, begun func()) (code int, status link.InitStatus) {
	l.out.recordWarnings()
	recorded := !config.Remove && config.Dir != ""
	// The first apps start meanwhile.
	var listening sync.WaitGroup
	listening.Go(func() {
		if err := l.control.listen(config.Dir); err != nil {
			l.out.Warn(err)
		}
		if begun != nil {
			begun()
		}
		if recorded {
			record.Reserve(config.Dir, len(config.Pod.Apps))
		}
	})
	l.run()
	listening.Wait()

	var last snapshot
	var why string
	var deadline time.Time
	l.control.onLoop(func() {
		last = l.snapshot()
		why = l.policy.Why()
		deadline = l.stopDeadline()
	})
	if recorded {
		if err := record.Write(config.Dir, last.describe(), why); err != nil {
			l.out.Warnf("store the pod's result: %v", err)
		}
	}
	l.finishNotices(deadline)
	l.out.stored.Flush()
	l.drainOutput(deadline)
	code = *l.code
	if l.out.result != nil && l.out.result.Err() != nil {
		code = cmp.Or(code, policy.CodeInternal)
	}
	l.control.finishAnswers()
	if last.status.Reason == policy.ReasonUnkillable {
		return code, link.Stuck
	}
	return code, link.Finished
}

// drainOutput waits until all output has been read. A pod that is asked to stop, before or
// during the wait, waits only for the rest of its grace period, or less after a further INT.
func (l *loop) drainOutput(deadline time.Time) {
	flushed := make(chan struct{})
	go func() {
		if l.console != nil {
			l.console.copying.Wait()
		}
		l.out.flush()
		close(flushed)
	}()
	var timeout <-chan time.Time
	limit := func(left time.Duration) {
		left = max(left, minOutputTimeout)
		deadline = time.Now().Add(left)
		timeout = time.After(left)
	}
	if !deadline.IsZero() {
		limit(time.Until(deadline))
	}
	for launcherGone := l.inbox.launcherGone; ; {
		signal := unix.SIGTERM
		select {
		case <-flushed:
			return
		case <-timeout:
			l.out.admitLoss()
			return
		case stop := <-l.inbox.stops:
			signal, _ = stop.(unix.Signal)
		case event := <-l.inbox.relayed:
			anyStops := event.FromEngine && l.console != nil && l.console.mode == link.SupervisedAnySignal
			if !anyStops {
				signal = unix.Signal(event.Signal)
			}
		case <-launcherGone:
			launcherGone = nil
		}
		switch {
		case deadline.IsZero() && isStop(signal):
			limit(l.spec.TerminationGracePeriodSeconds.Duration())
		case signal == unix.SIGINT && time.Until(deadline) > minOutputTimeout:
			limit(0)
		}
	}
}
