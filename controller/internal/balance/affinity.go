package balance

import (
	"maps"
	"net/netip"
	"time"
)

// An affinity keeps each client with the pod that it last had. It is guarded by the Balancer's lock.
type affinity struct {
	// timeout is 0 if clients take turns.
	timeout time.Duration
	latest  map[netip.Addr]visit
	// sweepAt is the number of clients at which those that have timed out are next forgotten.
	sweepAt int
}

type visit struct {
	to *backend
	at time.Time
}

// SetAffinity keeps a client with one pod, until it has made no connection for that long. With 0, clients take turns.
func (b *Balancer) SetAffinity(timeout time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.affinity.timeout = timeout
}

// choose returns the pod that the client is kept with, or else keeps it with the next.
func (a *affinity) choose(client netip.Addr, next func() *backend) *backend {
	if a.timeout == 0 {
		return next()
	}
	if a.latest == nil {
		a.latest = map[netip.Addr]visit{}
	}
	isOver := func(_ netip.Addr, v visit) bool { return v.to.drained != nil || time.Since(v.at) > a.timeout }
	if len(a.latest) >= a.sweepAt {
		maps.DeleteFunc(a.latest, isOver)
		a.sweepAt = 2*len(a.latest) + 1
	}
	last, found := a.latest[client]
	if !found || isOver(client, last) {
		last.to = next()
	}
	a.latest[client] = visit{last.to, time.Now()}
	return last.to
}

// refused lets go of a pod that has not taken the client, who may then have another.
func (b *Balancer) refused(by *backend, u user, client netip.Addr) {
	b.release(by, u)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.affinity.latest, client)
}
