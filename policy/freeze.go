package policy

// FreezeAsked asks to freeze every app, as a controller does to a pod that has no requests.
// The answer is Freeze if the pod is at rest, and otherwise nothing.
type FreezeAsked struct{}

// Freeze freezes every app. Thawed must follow, even if the freezing fails.
type Freeze struct{}

// Thaw ends a freeze early. It comes before the first action that needs a running app.
type Thaw struct{}

// Thawed says that the apps run again, after a Thaw or because the freeze is no longer wanted.
type Thawed struct{}

func (FreezeAsked) event() {}
func (Thawed) event()      {}
func (Freeze) action()     {}
func (Thaw) action()       {}

type freezeState int

const (
	unfrozen freezeState = iota
	frozen
	thawing // Thaw is unanswered
)

// beginFreeze freezes a pod that is at rest, is not being stopped and runs no exec command.
func (p *Pod) beginFreeze() {
	_, stopAsked := p.StopDeadline()
	if p.freeze != unfrozen || p.execs > 0 || stopAsked || !p.isAtRest() {
		return
	}
	p.do(Freeze{})
	p.freeze = frozen
	for _, a := range p.apps {
		for i := range a.probes {
			a.probes[i].overlapsFreeze = a.probes[i].inFlight
		}
	}
}

// isAtRest reports whether some app is ready, and each of the others is ready or has succeeded.
func (p *Pod) isAtRest() bool {
	serving := false
	for _, a := range p.apps {
		succeeded := a.isOver() && !a.stoppedByRequest && a.last != nil && a.last.Code == 0
		if !a.run.ready && !succeeded && !a.isDormant() {
			return false
		}
		serving = serving || a.run.ready
	}
	return serving && p.mode == supervising
}

// thawFor ends a freeze, unless the action leaves the apps alone.
func (p *Pod) thawFor(action Action) {
	switch action.(type) {
	case Note, Reply, Gone:
	default:
		if p.freeze == frozen {
			p.freeze = thawing
			p.actions = append(p.actions, Thaw{})
		}
	}
}

// endFreeze launches the probes that came due during the freeze.
func (p *Pod) endFreeze() {
	p.freeze = unfrozen
	for _, a := range p.apps {
		for i := range a.probes {
			if a.probes[i].awaitsThaw {
				a.probes[i].launch()
			}
		}
	}
}
