package policy

import (
	"time"

	"podinit/manifest"
)

// Is reports whether an event handler that names the event is to be told of the note.
func (n *Note) Is(event manifest.EventName) bool {
	switch event {
	case manifest.EventFailed:
		return n.Type == noteExited && n.failure
	case manifest.EventOOMKilled:
		return n.Type == noteExited && n.Reason == reasonOOMKilled
	case manifest.EventLivenessFailed:
		return n.Type == noteProbeFailed && n.failure && n.Reason == manifest.Liveness.String()
	default:
		return string(n.Type) == string(event)
	}
}

// A RateLimit admits a number of calls in any minute.
type RateLimit struct {
	PerMinute int
	// admitted are the times of the calls of the last minute, oldest first.
	admitted []Instant
}

// Admit reports whether a call may be made now, and counts it if so.
func (r *RateLimit) Admit(now Instant) bool {
	for len(r.admitted) > 0 && r.admitted[0].add(time.Minute) <= now {
		r.admitted = r.admitted[1:]
	}
	if len(r.admitted) >= r.PerMinute {
		return false
	}
	r.admitted = append(r.admitted, now)
	return true
}

// ExitOf tells how an app's current run has ended, for its postStop hook.
func (p *Pod) ExitOf(run Run) Exit { return p.numbered[run.App].run.exit }
