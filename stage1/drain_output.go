package stage1

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// leastPatience is how long a stopped pod waits for its reader, even when its
// grace period is already over.
const leastPatience = 2 * time.Second

// stopDeadline is zero unless something outside has asked the pod to stop.
func (l *loop) stopDeadline() time.Time {
	if at, asked := l.policy.StopDeadline(); asked {
		return l.began.Add(time.Duration(at))
	} else if !l.stopPassedAt.IsZero() {
		return l.stopPassedAt.Add(l.spec.TerminationGracePeriodSeconds.Duration())
	}
	return time.Time{}
}

// awaitOutput waits until all output has been read. A pod that was asked to
// stop waits only for the rest of its grace period, or less after a further INT.
func (l *loop) awaitOutput(deadline time.Time) {
	flushed := make(chan struct{})
	go func() {
		if l.attached != nil {
			l.attached.console.showing.Wait()
		}
		l.out.flush()
		close(flushed)
	}()
	limit := func(left time.Duration) {
		left = max(left, leastPatience)
		deadline = time.Now().Add(left)
		l.timer.Reset(left)
	}
	l.timer.Stop()
	if !deadline.IsZero() {
		limit(time.Until(deadline))
	}
	for launcherGone := l.launcherGone(); ; {
		var signal os.Signal
		select {
		case <-flushed:
			return
		case <-l.timer.C:
			l.out.admitLoss()
			return
		case signal = <-l.inbox.stops:
		case signal = <-l.inbox.relayed:
		case <-l.inbox.stopsWith:
			signal = unix.SIGTERM
		case <-launcherGone:
			launcherGone, signal = nil, unix.SIGTERM
		}
		switch {
		case deadline.IsZero() && isStop(signal):
			limit(l.spec.TerminationGracePeriodSeconds.Duration())
		case signal == unix.SIGINT && time.Until(deadline) > leastPatience:
			limit(0)
		}
	}
}
