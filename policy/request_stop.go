package policy

import "slices"

// keepDown marks a request's apps as stopped by hand. From here on nothing starts
// them and nothing reacts to their exits, though each runs until its turn to stop.
func (p *Pod) keepDown(r *request) {
	for _, a := range r.apps {
		if !a.isFinishedInit() {
			a.keepDown(r)
		}
		if r.Verb == VerbStop {
			p.overrule(a)
		}
	}
	p.callOffStarts(r)
}

// callOffStarts stops those of a request's apps that have yet to start.
func (p *Pod) callOffStarts(r *request) {
	for _, a := range r.apps {
		// These have no process, so need not wait their turn.
		if a.phase == waiting || a.phase == preparing {
			a.stopFor(byRequest, a.grace(), r.origin())
		}
		a.wakeBehindHook()
	}
}

func (a *app) keepDown(r *request) {
	a.setStoppedByRequest(true)
	a.stopOrigin, a.departure, a.stoppedForChange = r.origin(), nil, false
	if r.Grace != nil {
		a.allowed = r.Grace
		a.shortenStop(*r.Grace)
	}
}

func (a *app) isStoppedByRequest() bool { return a.stoppedByRequest }

func (a *app) setStoppedByRequest(stopped bool) {
	switch {
	case stopped && !a.stoppedByRequest:
		a.pod.stoppedByRequest++
	case !stopped && a.stoppedByRequest:
		a.pod.stoppedByRequest--
		a.allowed, a.stoppedForChange = nil, false
	}
	a.stoppedByRequest = stopped
}

// overrule takes an app out of the starts that are pending: the last word wins.
func (p *Pod) overrule(a *app) {
	for _, earlier := range p.requests {
		if earlier.wanted[a] {
			delete(earlier.wanted, a)
			earlier.refusal = a.sayOverruled()
			a.parent.wake()
		}
	}
}

func (a *app) sayOverruled() string { return a.name() + " was stopped by a later request" }

// serveStop stops the apps whose turn has come, and reports whether the request moved on.
func (p *Pod) serveStop(r *request) bool {
	up := slices.DeleteFunc(slices.Clone(r.apps), (*app).isDown)
	if p.mode == supervising {
		p.stopInTurn(up, r.origin())
	}
	switch {
	case r.Verb == VerbRestart && p.mode >= stopping:
		p.reply(r, p.sayStopping())
	case slices.ContainsFunc(up, func(a *app) bool { return !a.run.unkillable }):
		return false
	case len(up) > 0:
		p.reply(r, sayUnkillable(up[0].name()))
	case r.Verb == VerbStop:
		p.reply(r, "")
	default:
		r.stage = awaitingOtherStops
		if r.target == nil {
			p.rewindPrelude(r)
		}
	}
	return true
}

// rewindPrelude has the init apps of a pod that is down run again.
func (p *Pod) rewindPrelude(r *request) {
	for _, a := range p.prelude {
		if a.staysDone() {
			continue
		}
		if !a.stoppedByRequest {
			a.keepDown(r)
		}
		a.passed = false
		a.revive()
	}
	p.countPassed()
}

// stopInTurn stops those of the apps that none of the others started after.
// An unkillable app holds up no other.
func (p *Pod) stopInTurn(apps []*app, why string) {
	followed := map[*app]bool{}
	var mark func(a *app)
	mark = func(a *app) {
		for _, earlier := range a.follows {
			if !followed[earlier] {
				followed[earlier] = true
				mark(earlier)
			}
		}
	}
	for _, a := range apps {
		if !a.run.unkillable {
			mark(a)
		}
	}
	for _, a := range slices.Backward(apps) {
		if !followed[a] && a.phase <= running && !a.run.stop.asked {
			a.stopFor(byRequest, a.grace(), why)
		}
	}
}
