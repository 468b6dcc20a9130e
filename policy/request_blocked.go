package policy

import "slices"

// blockedReason says why an app that the request wants will not start unless someone
// steps in, or "" if all are on their way. afresh asks that of running apps too.
func (p *Pod) blockedReason(r *request, afresh bool) string {
	search := blockerSearch{pod: p, request: r, seen: map[*app]bool{}}
	for _, a := range r.apps {
		if !r.wanted[a] || r.target != member(a) && a.isResting() {
			continue
		}
		if a.run.unkillable {
			return sayUnkillable(a.name())
		}
		if g := r.endedGroupAbove(a); g != nil {
			return a.name() + " is in group " + g.name() + ", which has ended; start the group"
		}
		if r.stage == awaitingStart && a.retired && !a.stoppedByRequest {
			return a.name() + " was stopped by its group before it had started"
		}
		if r.stage == awaitingStart && a.stoppedByRequest && !p.isWanted(a) {
			return a.sayOverruled()
		}
		if stuck := a.unkillableInWay(); stuck != nil {
			return a.name() + " waits for " + stuck.name() + ", which could not be killed"
		}
		if afresh || a.phase <= waiting {
			if what := search.from(a); what != "" {
				return a.name() + " waits for " + what
			}
		}
	}
	return ""
}

// unkillableInWay finds an app that holds up a restartAll, or a group above this one.
func (a *app) unkillableInWay() *app {
	var awaited []*app
	if a.pod.mode == restartingAll {
		awaited = a.pod.apps
	}
	for g := a.parent; g != nil; g = g.parent {
		if !g.isDown() && len(g.toStop) > 0 {
			awaited = append(awaited, g.toStop[len(g.toStop)-1].leaves()...)
		}
	}
	if i := slices.IndexFunc(awaited, func(other *app) bool { return other.run.unkillable }); i >= 0 {
		return awaited[i]
	}
	return nil
}

// endedGroupAbove finds the outermost group around the app that is down for
// good, and that the request is not about to start.
func (r *request) endedGroupAbove(a *app) (ended *group) {
	inner := a.place()
	if r.stage != awaitingStart {
		if r.target == nil {
			return nil
		}
		inner = r.target.place()
	}
	for g := inner.parent; g != nil && a.pod.mode == supervising; g = g.parent {
		if g.isDown() {
			ended = g
		}
	}
	if ended == nil || ended.due || ended.departure != nil || ended.parent.isBusy() {
		return nil
	}
	return ended
}

// A blockerSearch follows what apps wait for, visiting each once.
type blockerSearch struct {
	pod     *Pod
	request *request
	seen    map[*app]bool
}

// from names what the app waits for that will never come, or returns "".
func (s *blockerSearch) from(a *app) string {
	if s.seen[a] || s.pod.mode != supervising {
		return ""
	}
	s.seen[a] = true
	needed := a.needs()
	for _, other := range needed {
		switch {
		case s.request.stage != awaitingStart && s.request.wanted[other]:
		case other.stoppedByRequest && s.request.stage == awaitingOtherStops:
			// It was stopped after the request was accepted. Refusing only once the
			// apps are due keeps a restart from ending as a stop.
		case other.stoppedByRequest && !s.pod.isWanted(other):
			return other.name() + ", which is stopped; start that first"
		case other.retired && !other.stoppedByRequest:
			return other.name() + ", which has ended; start that first"
		}
	}
	for _, other := range append(needed, a.queuesBehind()...) {
		if other.run.unkillable {
			return other.name() + ", which could not be killed"
		}
		if other.phase <= waiting && !other.stoppedByRequest {
			if what := s.from(other); what != "" {
				return other.name() + ", which waits for " + what
			}
		}
	}
	return ""
}

// isWanted reports whether a pending request is going to start an app that another has stopped.
func (p *Pod) isWanted(a *app) bool {
	return slices.ContainsFunc(p.requests, func(r *request) bool {
		return !r.answered && r.stage != awaitingStart && r.wanted[a]
	})
}

// needs lists the apps that have yet to be ready, succeed or start before this one can.
func (a *app) needs() []*app {
	needed := slices.DeleteFunc(slices.Clone(a.after), (*app).satisfiesAfter)
	for _, ahead := range a.pod.prelude[min(a.pod.through, a.gate):a.gate] {
		if !ahead.passed {
			needed = append(needed, ahead)
		}
	}
	return needed
}

// queuesBehind lists the apps that go first if they are due, and are passed over if not.
func (a *app) queuesBehind() (ahead []*app) {
	if a.awaitsHookAhead() {
		ahead = append(ahead, a.hookAhead)
	}
	if !a.isDown() {
		return ahead
	}
	for s := &a.membership; s.parent != nil; s = &s.parent.membership {
		g, from := s.parent, s.parent.next
		if g.isDown() {
			from = 0
		}
		for _, m := range g.members[min(from, s.position):s.position] {
			if m.place().due || g.isDown() {
				ahead = append(ahead, m.leaves()...)
			}
		}
	}
	return slices.DeleteFunc(ahead, func(other *app) bool { return other.retired })
}
