package shim

import (
	"sync"
	"time"
)

// A pacer bounds a Pod's restarts in place. Groups have no back-off unless they ask, and nested budgets multiply,
// so the annotation's floors alone would let a tenant keep the server busy.
type pacer struct {
	mu sync.Mutex
	// burst is how far ahead of the steady pace the restarts may be, and due when that pace allows the next.
	burst time.Duration
	due   time.Time
}

// restartInterval is the steady pace.
const restartInterval = 100 * time.Millisecond

// newPacer lets all of a Pod's apps restart twice, and a few more, without a delay.
func newPacer(apps int) *pacer { return &pacer{burst: time.Duration(2*apps+8) * restartInterval} }

func (p *pacer) await() { time.Sleep(p.reserve(time.Now())) }

// reserve returns how long a restart that is wanted now has to wait.
func (p *pacer) reserve(now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.due.Before(now) {
		p.due = now
	}
	p.due = p.due.Add(restartInterval)
	return max(0, p.due.Sub(now)-p.burst)
}
