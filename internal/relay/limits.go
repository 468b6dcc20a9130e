package relay

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxFlows is the most UDP clients that a process remembers.
	maxFlows = 1024
	// warningInterval is the least time between two warnings that the limit has been reached.
	warningInterval = time.Minute
)

// Limits share out the descriptors that a process can spare among all of its published ports.
type Limits struct {
	// warn is nil where reaching the limit is routine.
	warn func(error)
	// nofile is the process's limit, and available what is left of it after the fixed reserve.
	nofile, available int

	mu sync.Mutex
	// reserved is what the owner has asked to keep besides, and used what connections hold.
	reserved, used int
	// freed, unless nil, is closed when there may be room again.
	freed chan struct{}
	// refusals counts the times that there was no room.
	refusals int
	warnedAt time.Time

	// flows has an element for each UDP client. The first UDP port makes it.
	flows chan struct{}
	// open holds each *Flow as a key.
	open sync.Map

	handover handover
}

func descriptorLimit() int {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<20))
}

// NewLimits gives the ports all of this process's descriptors but a reserve, which covers its own files, the
// clients of its control socket and the pipes of Copy. It calls warn, at most once a minute, when they run out.
func NewLimits(warn func(error)) *Limits { return limitsWithin(descriptorLimit(), warn) }

func limitsWithin(nofile int, warn func(error)) *Limits {
	reserve := 64 + min(nofile/4, 320) + nofile/64
	return &Limits{warn: warn, nofile: nofile, available: nofile - reserve}
}

// LimitTo is for a listener that may have that many relayed connections, whatever the ports hold.
func LimitTo(connections int) *Limits { return &Limits{available: connections * relayedDescriptors} }

// Reserve keeps that many more descriptors from new connections. It replaces the number given before.
func (l *Limits) Reserve(descriptors int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if descriptors < l.reserved {
		l.wake()
	}
	l.reserved = descriptors
}

// capacity is how many descriptors connections may hold. There is always room for one connection.
func (l *Limits) capacity() int {
	return max(l.available-l.reserved-cap(l.flows), relayedDescriptors)
}

// flowSlots sets descriptors aside for UDP clients, so that connections cannot crowd them out.
func (l *Limits) flowSlots() chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flows == nil {
		l.flows = make(chan struct{}, max(1, min(l.capacity()/4, maxFlows)))
	}
	return l.flows
}

// take returns nil if it has taken the descriptors, and otherwise a channel that is closed when it is worth
// trying again. With leaveShare, an eighth of all must stay free.
func (l *Limits) take(descriptors int, leaveShare bool) (retry <-chan struct{}) {
	l.mu.Lock()
	capacity := l.capacity()
	if leaveShare {
		capacity -= max(capacity/8, 1)
	}
	if l.used+descriptors <= capacity {
		l.used += descriptors
		l.mu.Unlock()
		return nil
	}
	if l.freed == nil {
		l.freed = make(chan struct{})
	}
	retry = l.freed
	warning := l.noteRefusal()
	l.mu.Unlock()
	if warning != nil {
		l.warn(warning)
	}
	return retry
}

// noteRefusal returns a warning if one is due.
func (l *Limits) noteRefusal() error {
	l.refusals++
	if l.warn == nil || !l.warnedAt.IsZero() && time.Since(l.warnedAt) < warningInterval {
		return nil
	}
	l.warnedAt = time.Now()
	return fmt.Errorf("published ports have reached their limit, with %d of this process's %d descriptors, "+
		"so new clients wait (%d so far); raise the hard limit with `ulimit -Hn` or LimitNOFILE=",
		l.used, l.nofile, l.refusals)
}

func (l *Limits) release(descriptors int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used -= descriptors
	l.wake()
}

func (l *Limits) wake() {
	if l.freed != nil {
		close(l.freed)
		l.freed = nil
	}
}
