package policy

import (
	"maps"
	"slices"

	"podinit/manifest"
)

// Change gives a running pod a new manifest. The apps that PlanChange names are stopped in the old
// order, the manifest is adopted, and they start in the new order. The rest keep their runs and
// budgets, and an app that was stopped by hand stays down.
//
// It gets exactly one Reply, once those apps have started and its init apps have succeeded. If one
// fails before that, nothing reacts to the failure, and the pod goes back to the old manifest.
type Change struct {
	// ID is from the same series as those of requests.
	ID  int
	Pod *manifest.Pod
	// Changed gives the reason for each app whose settings, image or files differ.
	Changed map[string]string
	// By is as in Request.
	By string
}

// Adopt says that a Change has come into force, or that the manifest before it has again.
// No process is left of any app that it removes or changes.
type Adopt struct {
	Pod *manifest.Pod
	// Numbers holds the Run.App of each of the manifest's apps. An app keeps its number.
	Numbers []int
}

func (Change) event() {}
func (Adopt) action() {}

const verbChange Verb = "change"

// A change is what a request for a Change has beyond any other.
type change struct {
	from, to *manifest.Pod
	changed  map[string]string
	plan     []AppChange
	adopted  bool
	// members has those of both manifests, so that an app which comes back has its history.
	members map[string]member
	// failure is set once the pod is going back to its old manifest.
	failure string
}

// changeUnderWay returns the request for a Change that has yet to be answered, or nil.
func (p *Pod) changeUnderWay() *request {
	for _, r := range p.requests {
		if r.change != nil && !r.answered {
			return r
		}
	}
	return nil
}

// isBetweenManifests reports whether a Change has yet to make its apps due.
func (p *Pod) isBetweenManifests() bool {
	r := p.changeUnderWay()
	return r != nil && r.stage != awaitingStart
}

func (p *Pod) receiveChange(e Change) {
	r := &request{
		Request: Request{ID: e.ID, Verb: verbChange, By: e.By},
		stage:   awaitingEarlierRequests,
		change:  &change{from: p.spec, to: e.Pod, changed: e.Changed, members: map[string]member{}},
	}
	refusal := p.refusalOfState()
	if refusal == "" && len(p.requests) >= maxPending {
		refusal = tooMany()
	}
	if refusal != "" {
		p.reply(r, refusal)
		return
	}
	// An earlier change may wait for ever, for the very app that this one mends.
	if earlier := p.changeUnderWay(); earlier != nil {
		p.reply(earlier, "a later change came before its apps had started")
	}
	p.requests = append(p.requests, r)
}

// serveChange takes a change up to the point where it is a start like any other. It reports whether it moved on.
func (p *Pod) serveChange(r *request) bool {
	switch {
	case p.mode >= stopping:
		p.reply(r, p.sayStopping())
	case p.mode != supervising:
		return false
	case r.stage == awaitingEarlierRequests:
		return p.beginChange(r)
	default:
		return p.adoptOnceDown(r)
	}
	return true
}

// beginChange marks the apps that are to stop, once no other request is about to start or stop any.
func (p *Pod) beginChange(r *request) bool {
	if slices.ContainsFunc(p.requests, func(o *request) bool { return o != r && !o.answered && o.stage < awaitingStart }) {
		return false
	}
	c := r.change
	c.plan, c.adopted = PlanChange(p.spec, c.to, c.changed), false
	if c.failure == "" {
		if refusal := p.refusalOfPlan(c); refusal != "" {
			p.reply(r, refusal)
			return true
		}
		p.noteRequest(r, "is to change")
	}
	r.stage, r.apps, r.wanted = awaitingAdoption, nil, map[*app]bool{}
	for _, planned := range c.plan {
		a, exists := p.members[planned.App].(*app)
		// A temporary member has one run, whatever its siblings do.
		if !exists || planned.Kind == Restarted && a.dropped {
			continue
		}
		r.apps = append(r.apps, a)
		if !a.isStoppedByHand() {
			a.keepDownForChange(r)
			r.wanted[a] = planned.Kind != Removed
		}
	}
	p.callOffStarts(r)
	return true
}

func (a *app) isStoppedByHand() bool { return a.stoppedByRequest && !a.stoppedForChange }

func (a *app) keepDownForChange(r *request) {
	a.keepDown(r)
	a.stoppedForChange, a.stopOrigin = true, "for a change of the pod"
}

// refusalOfPlan finds an app that would be stopped, and then wait for one that is not going to run.
func (p *Pod) refusalOfPlan(c *change) string {
	planned := map[string]bool{}
	for _, change := range c.plan {
		planned[change.App] = true
	}
	for _, spec := range c.to.Apps {
		if a, exists := p.members[spec.Name].(*app); !planned[spec.Name] || exists && a.isStoppedByHand() {
			continue
		}
		for _, name := range spec.After {
			switch other, exists := p.members[name].(*app); {
			case !exists, other.completed && !planned[name]:
			case other.isStoppedByHand():
				return spec.Name + " waits for " + name + ", which is stopped; start that first"
			case other.retired && !other.stoppedForChange && !planned[name]:
				return spec.Name + " waits for " + name + ", which has ended; start that first"
			}
		}
	}
	return ""
}

// adoptOnceDown stops the apps of a change in turn, and adopts the manifest when they are down and no group is busy.
func (p *Pod) adoptOnceDown(r *request) bool {
	up := slices.DeleteFunc(slices.Clone(r.apps), (*app).isDown)
	p.stopInTurn(up, "for a change of the pod")
	if i := slices.IndexFunc(p.apps, func(a *app) bool { return a.run.unkillable }); i >= 0 {
		// The manifest stays, and the apps that were stopped start again.
		r.change.failure = join("; ", r.change.failure, sayUnkillable(p.apps[i].name()))
		r.apps = slices.DeleteFunc(r.apps, func(a *app) bool { return !a.isDown() || a.isStoppedByHand() })
		p.want(r)
		return true
	}
	if slices.ContainsFunc(up, func(a *app) bool { return !a.isDown() }) ||
		len(p.woken) > 0 || slices.ContainsFunc(p.groups, (*group).isBusy) {
		return false
	}
	p.adopt(r)
	return true
}

// adopt puts the new manifest in force.
func (p *Pod) adopt(r *request) {
	c := r.change
	maps.Copy(c.members, p.members)
	for _, planned := range c.plan {
		if a, exists := p.members[planned.App].(*app); exists && planned.Kind == Removed {
			p.forget(a)
		}
	}
	p.arrange(c.to, c.members)
	c.adopted = true
	adopted := Adopt{Pod: c.to}
	for _, a := range p.apps {
		adopted.Numbers = append(adopted.Numbers, a.id.App)
	}
	p.do(adopted)

	for _, planned := range c.plan {
		if planned.Kind == Restarted {
			continue
		}
		p.do(Note{
			Type:    noteChanged,
			App:     planned.App,
			Reason:  string(planned.Kind),
			Message: planned.Reason,
			Text:    join(": ", "is "+string(planned.Kind), planned.Reason),
		})
		if a, remains := p.members[planned.App].(*app); remains {
			a.renew()
			if planned.Kind == Added {
				a.keepDownForChange(r)
			}
		}
	}
	r.apps = nil
	for _, a := range p.apps {
		if a.stoppedForChange {
			r.apps = append(r.apps, a)
		}
	}
	p.wantEndedGroups(r)
	p.want(r)
}

// forget takes an app that is down out of the pod's counts and of the pending requests.
func (p *Pod) forget(a *app) {
	p.overrule(a)
	a.endSchedule()
	a.setStoppedByRequest(false)
	delete(p.numbered, a.id.App)
}

// wantEndedGroups has a group that has given up or shut down start afresh, if the change starts a part of it.
func (p *Pod) wantEndedGroups(r *request) {
	for _, g := range p.groups {
		apps := g.leaves()
		if !g.isDown() || !slices.ContainsFunc(apps, func(a *app) bool { return a.stoppedForChange }) {
			continue
		}
		for _, a := range apps {
			if a.retired && !a.stoppedByRequest {
				a.keepDownForChange(r)
				r.apps = append(r.apps, a)
			}
		}
	}
}

// want has the request start its apps, which are down, with the init apps and sidecars among them in their order.
func (p *Pod) want(r *request) {
	r.stage, r.wanted = awaitingStart, make(map[*app]bool, len(r.apps))
	for _, a := range r.apps {
		r.wanted[a] = true
		a.passed = false
		a.setStoppedByRequest(false)
		a.revive()
	}
	p.countPassed()
	for _, a := range p.apps {
		// One that a failed change held back may be waiting already.
		if a.parent == nil && r.wanted[a] && a.isDown() {
			a.start(p.now)
		}
	}
	for _, g := range p.groups {
		if g.parent == nil && g.makeDueFor(r) {
			g.start(p.now)
		}
		g.wake()
	}
	for _, a := range p.apps {
		a.startIfClear()
	}
}

// makeDueFor is makeDue for only the apps that a request wants.
func (g *group) makeDueFor(r *request) bool {
	if !slices.ContainsFunc(g.leaves(), func(a *app) bool { return r.wanted[a] }) {
		return false
	}
	if g.isDown() {
		g.cutBackoff()
		return g.makeDue()
	}
	for i, m := range g.members {
		due := false
		switch m := m.(type) {
		case *app:
			due = r.wanted[m] && m.makeDue()
		case *group:
			due = m.makeDueFor(r)
		}
		if due {
			m.place().notBefore, g.next = 0, min(g.next, i)
		}
	}
	g.phase, g.due, g.awaitsTurn = groupStarting, true, true
	return true
}

// judgeChange tells a change of the end of a run that it waits for. After a failure the app is
// kept down, so that nothing reacts to it, and the pod goes back to its old manifest.
func (a *app) judgeChange(exit *Exit) {
	r := a.pod.changeUnderWay()
	if r == nil || r.stage != awaitingStart || !r.wanted[a] || a.stoppedByRequest {
		return
	}
	delete(r.wanted, a)
	c := r.change
	if !exit.failed() || a.pod.mode != supervising {
		return
	}
	if c.failure != "" {
		a.pod.reply(r, a.startFailure(exit))
		return
	}
	c.failure = join(": ", a.startFailure(exit), lastLine(exit))
	text := "goes back to its manifest from before the change: " + c.failure
	a.pod.do(Note{Type: noteChanged, Reason: "undone", Message: c.failure, Text: text})
	a.keepDownForChange(r)
	// Nothing of the new manifest may start in the meantime.
	for _, other := range r.apps {
		if r.wanted[other] && !other.stoppedByRequest && other.phase <= waiting {
			other.keepDownForChange(r)
		}
	}
	r.wanted[a] = true
	c.from, c.to, r.stage = c.to, c.from, awaitingEarlierRequests
}

func lastLine(exit *Exit) string {
	lines := exit.lines()
	if len(lines) == 0 {
		return ""
	}
	return lines[len(lines)-1]
}

// verdict words the answer to a change, given what has kept its apps from starting.
func (c *change) verdict(refusal string) string {
	switch {
	case c.failure == "":
		return refusal
	case refusal == "":
		return c.failure + "; the pod runs as it did before"
	default:
		return c.failure + "; on going back, " + refusal
	}
}
