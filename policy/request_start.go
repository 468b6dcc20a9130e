package policy

import (
	"slices"

	"podinit/manifest"
)

// serveStart reports whether the request moved on.
func (p *Pod) serveStart(r *request) bool {
	if p.mode >= stopping {
		p.reply(r, p.sayStopping())
		return true
	}
	if len(r.wanted) == 0 {
		p.reply(r, r.refusal)
		return true
	}
	if refusal := p.blockedReason(r, false); refusal != "" {
		p.reply(r, refusal)
		return true
	}
	if r.stage == awaitingStart || !p.noStopInWay(r) {
		return false
	}
	p.resume(r)
	return true
}

// noStopInWay reports whether no stop is under way that a start could get ahead of.
func (p *Pod) noStopInWay(r *request) bool {
	for _, other := range p.requests {
		if !other.answered && other.stage == awaitingStop &&
			slices.ContainsFunc(other.apps, func(a *app) bool { return r.wanted[a] }) {
			return false
		}
	}
	return p.mode == supervising && !slices.ContainsFunc(r.apps, func(a *app) bool {
		return r.wanted[a] && (a.isLeaving() || a.parent.isBusy())
	})
}

func (a *app) isLeaving() bool { return a.phase > running || (a.phase > waiting && a.run.stop.asked) }

// isBusy reports whether the group, or one above it, has a member to stop or a
// departure to answer.
func (g *group) isBusy() bool {
	if g == nil {
		return false
	}
	return g.parent.isBusy() || (!g.isDown() && (g.phase == groupClosing || len(g.toStop)+len(g.mailbox) > 0))
}

// resume makes all that the request wants due to start, in the usual order.
func (p *Pod) resume(r *request) {
	r.stage = awaitingStart
	// All are revived before any starts, so that none finds its dependency ended.
	for _, a := range r.apps {
		if !r.wanted[a] {
			continue
		}
		a.setStoppedByRequest(false)
		switch {
		case a.isFinishedInit(), a.phase == running && a.run.started:
			delete(r.wanted, a)
		case a.isDown():
			a.revive()
			if r.target == member(a) {
				a.call()
			}
		}
	}
	if r.target != nil {
		p.startOnRequest(r.target)
		return
	}
	for _, a := range p.apps {
		if a.parent == nil && r.wanted[a] {
			p.startOnRequest(a)
		}
	}
	for _, g := range p.groups {
		if g.parent == nil {
			p.startOnRequest(g)
		}
	}
}

// startOnRequest starts a member now, or has its group start it if that has yet to reach it.
func (p *Pod) startOnRequest(m member) {
	s := m.place()
	// A back-off of the group holds up the member through those ahead of it.
	for step := s; step.parent != nil; step = &step.parent.membership {
		step.notBefore = 0
		if g := step.parent; !g.isDown() && g.next < step.position {
			for _, ahead := range g.members[g.next:step.position] {
				ahead.cutBackoff()
			}
		}
	}
	m.cutBackoff()
	switch {
	case !m.makeDue():
	case s.parent == nil, !s.parent.isDown() && s.position < s.parent.next:
		m.start(p.now)
	default:
		s.parent.wake()
	}
}

func (a *app) cutBackoff() {
	a.notBefore = 0
	if a.wake.isSet() {
		a.pod.timers.set(&a.wake, a.pod.now)
	}
}

func (g *group) cutBackoff() {
	g.notBefore, g.restartedAt = 0, min(g.restartedAt, g.pod.now)
	for _, m := range g.members {
		m.cutBackoff()
	}
}

func (a *app) makeDue() bool {
	if !a.isDown() || a.stoppedByRequest {
		return false
	}
	a.due, a.dropped = true, false
	return true
}

// makeDue treats a group with nothing running as down. Either way, its members
// start in order once its own turn has come.
func (g *group) makeDue() bool {
	if !slices.ContainsFunc(g.leaves(), func(a *app) bool { return !a.isDown() }) {
		g.suspend()
		g.due, g.dropped = true, false
		return true
	}
	anyDue := false
	for i, m := range g.members {
		if m.makeDue() {
			g.next, anyDue = min(g.next, i), true
		}
	}
	if anyDue {
		g.phase, g.due, g.awaitsTurn = groupStarting, true, true
	}
	return anyDue
}

// suspend puts a group down in such a way that its next start keeps its budget and back-off.
func (g *group) suspend() {
	g.suspended = g.suspended || !g.isDown()
	g.phase, g.lost = groupDown, false
	for _, m := range g.members {
		if inner, isGroup := m.(*group); isGroup {
			inner.suspend()
		}
	}
}

// reportStart tells the requests that wait for the app how its start went.
func (a *app) reportStart(failure string) {
	for _, r := range a.pod.requests {
		// A change waits for the end of an init app.
		if r.stage != awaitingStart || !r.wanted[a] || r.change != nil && a.spec.Role == manifest.Init {
			continue
		}
		delete(r.wanted, a)
		if failure != "" {
			a.pod.reply(r, failure)
		}
	}
}
