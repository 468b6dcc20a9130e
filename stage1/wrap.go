package stage1

import (
	"time"

	"golang.org/x/sys/unix"

	"podinit/reaper"
)

// maxUnsent bounds the signals that wait for a command to start.
const maxUnsent = 64

// handOver signals the app's command. A wrapped one gets the signal even if it
// has yet to start, and once it has ended an INT kills what it has left.
func (a *app) handOver(signal unix.Signal) {
	r := a.current
	if r == nil || !r.up {
		if a.console.Mode.Wrapped() && len(a.unsent) < maxUnsent {
			a.unsent = append(a.unsent, signal)
		}
		return
	}
	select {
	case <-r.process.Done():
		if signal == unix.SIGINT {
			go a.box.Killer()()
		}
	default:
		r.stopSeen.CompareAndSwap(false, isStop(signal))
		r.process.Signal(int(signal))
	}
}

func (a *app) sendUnsent() {
	unsent := a.unsent
	a.unsent = nil
	for _, signal := range unsent {
		a.handOver(signal)
	}
}

// endedByStop sees a stop that did not pass through podinit, as Ctrl-C does not.
func endedByStop(status reaper.Status) bool { return isStop(unix.Signal(status.Signal)) }

// outlive gives what a wrapped command has left behind a TERM, and the grace
// period to act on it. It follows a command that was told to stop.
func outlive(b box, grace time.Duration) {
	defer time.AfterFunc(grace, b.Killer()).Stop()
	b.Drain(int(unix.SIGTERM))
}
