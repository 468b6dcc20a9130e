package shim

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/policy"
)

const (
	// maxBlock is the longest that Start waits for an app's turn. The kubelet starts no other container meanwhile.
	maxBlock = 20 * time.Second
	// untilKilled is the grace period of a stop that the kubelet will end itself.
	untilKilled = 365 * 24 * time.Hour
)

// An app is a container that the annotation names. It has one task at a time, and the kubelet may bring another.
type app struct {
	supervisor *supervisor
	index      int
	spec       *manifest.App

	mu      sync.Mutex
	current *task
	// launched is called once the current task's first run has been tried.
	launched func()

	// The rest belongs to the loop.

	// run is the latest that was started, and signalled the latest that has had a signal.
	run, signalled policy.Run
	// offered is set for good by its first task, and withdrawn by a Kill of the current one.
	offered, withdrawn bool
	// gone is set once the current task can never run again.
	gone *policy.Gone
}

// task returns the task that has been offered to the policy, or nil.
func (a *app) task() *task {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.current
}

func (a *app) attach(t *task, launched func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current, a.launched = t, launched
	a.offered, a.withdrawn, a.gone = true, false, nil
}

func (a *app) detach() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current, a.gone = nil, nil
}

// offer gives the policy a task that has been started. If all that it waits for has been offered, it blocks
// until the task runs, so that the kubelet shows the truth. Otherwise, and after maxBlock, the task is held:
// to containerd it is running, and its process waits.
func (a *app) offer(ctx context.Context, t *task) error {
	s := a.supervisor
	launched, announce := context.WithCancel(context.Background())
	defer announce()
	var mayBlock bool
	var refusal error
	s.loop.Do(func() {
		switch {
		case t.abandoned:
			return
		case a.task() != nil:
			t.abandon(verdict{code: policy.CodeInternal})
			refusal = refusef("the Pod already has a container named %s", a.spec.Name)
			return
		}
		a.attach(t, announce)
		s.loop.Step(policy.Offer{App: a.index})
		mayBlock = s.allOffered(a.index, s.pod.Order(), map[int]bool{})
		if why := a.waitingFor(); why != "" && a.task() == t {
			t.stdio.say(a.spec.Name + " is " + why)
		} else {
			// It is being started, or has ended.
			mayBlock = true
		}
	})
	if !mayBlock {
		return refusal
	}
	limit := maxBlock
	if deadline, limited := ctx.Deadline(); limited {
		limit = min(limit, time.Until(deadline)/2)
	}
	select {
	case <-launched.Done():
	case <-t.ended:
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return nil
}

// allOffered reports whether each app that starts ahead of that one has had a task.
func (s *supervisor) allOffered(index int, order manifest.Order, seen map[int]bool) bool {
	seen[index] = true
	return !slices.ContainsFunc(order.Follows[index], func(ahead int) bool {
		a := s.apps[ahead]
		isPresent := a.task() != nil || a.offered && s.loop.Policy().Status().Apps[ahead].Ended != nil
		return !seen[ahead] && (!isPresent || !s.allOffered(ahead, order, seen))
	})
}

// waitingFor says what keeps the app from running, or returns "". It is for the loop.
func (a *app) waitingFor() string {
	switch waiting := a.supervisor.loop.Policy().Status().Apps[a.index].Waiting; {
	case waiting == nil:
		return ""
	case waiting.Until != nil:
		return "waiting for the end of its back-off"
	default:
		return waiting.Message
	}
}

// whyDown says why the app has no process.
func (a *app) whyDown() (why string) {
	a.supervisor.loop.Do(func() { why = a.waitingFor() })
	if why == "" {
		return "it is between two runs"
	}
	return "it is " + why
}

// withdraw answers the kubelet's Kill. That is a stop by hand, whether for a failed probe, an eviction or a
// deletion: the exit is final, and nothing reacts to it. Any signal is a stop, since an image may choose its own.
func (a *app) withdraw(t *task, signal int) {
	if signal == 0 {
		return
	}
	loop := a.supervisor.loop
	event := policy.Withdraw{App: a.index, Signal: signal, Grace: new(untilKilled)}
	if signal == int(unix.SIGKILL) {
		event = policy.Withdraw{App: a.index, Grace: new(time.Duration(0))}
	}
	loop.Do(func() {
		if a.task() != t {
			t.abandon(verdict{code: 128 + signal})
			return
		}
		if !a.withdrawn && event.Signal != 0 {
			time.AfterFunc(t.grace/2, func() { loop.Do(func() { a.signalOutOfTurn(t, signal) }) })
		}
		a.withdrawn = true
		loop.Step(event)
		a.supervisor.endTasks()
	})
}

// signalOutOfTurn gives up on the order of a stop, while the app still has time to act on its signal.
func (a *app) signalOutOfTurn(t *task, signal int) {
	if a.task() == t && a.signalled != a.run {
		t.currentProcess().Signal(signal)
	}
}

// abandon ends a task that the policy does not have. It is for the loop.
func (t *task) abandon(v verdict) {
	if !t.abandoned {
		t.abandoned = true
		go t.conclude(v)
	}
}
