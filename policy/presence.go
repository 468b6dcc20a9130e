package policy

import (
	"slices"
	"time"

	"podinit/manifest"
)

// Offer says that an absent app can now be run. It starts when its turn has come, which may
// be at once. If it has run before, this is a restart: it is charged to the budgets, and its
// group's strategy applies. Each Offer of an absent app is followed by exactly one Gone.
type Offer struct{ App int }

// Withdraw stops an app that was offered, as a stop by hand does: no group or exit policy
// reacts. Apps that are withdrawn together stop in the reverse of their start order.
// A second Withdraw can shorten the stop, and a Grace of 0 kills the app at once.
type Withdraw struct {
	App int
	// Signal, unless 0, replaces the app's stop signal.
	Signal int
	// Grace, if set, replaces the app's grace period.
	Grace *time.Duration
}

// Gone says that an app which was offered is down, and can never run again on that offer.
// The app is then absent.
type Gone struct {
	App int
	// Exit is how its last run ended. It is nil if the app has not run since it was offered.
	Exit *Exit
	// Stopped says that the policy or a Withdraw stopped that run, which did not end by itself.
	Stopped bool
}

func (Offer) event()    {}
func (Withdraw) event() {}
func (Gone) action()    {}

// A presence says whether an app can be run. Only a pod from NewAbsent uses any but the first.
type presence int

const (
	resident presence = iota
	absent
	offered
	withdrawn
)

// NewAbsent is New for a pod whose apps are brought one by one, as the kubelet brings containers.
// Every app starts absent. Whatever is to start after it waits, and the pod stays up for it.
func NewAbsent(spec *manifest.Pod) *Pod {
	p := New(spec)
	p.takesOffers = true
	for _, a := range p.apps {
		a.presence = absent
	}
	return p
}

// NextLife returns the policy with which a pod from NewAbsent starts over once it has finished.
// It needs a Begin. Budgets are unspent and every app is absent, but runs go on counting, and
// init apps that have succeeded are not waited for again. After a failure, nor are other apps
// that had done their job and gone, since a kubelet that restarts only on failure never brings them back.
func (p *Pod) NextLife() *Pod {
	next := NewAbsent(p.spec)
	next.began = p.began
	for i, a := range p.apps {
		b := next.apps[i]
		b.id.Attempt, b.runs, b.last, b.previous = a.id.Attempt, a.runs, a.last, a.previous
		b.earlierRuns = a.runs
		didItsJob := a.spec.Role == manifest.Main && a.completed && !a.mayBeRevived()
		b.passed = a.spec.Role == manifest.Init && a.passed || didItsJob && p.ending.cause.failed
	}
	return next
}

// staysDone reports whether the app has succeeded and cannot be run again.
func (a *app) staysDone() bool {
	return a.presence == absent && a.spec.Role != manifest.Sidecar && a.passed
}

// isMissing reports whether the app would have to be offered before it could start.
func (a *app) isMissing() bool {
	return a.presence == withdrawn || a.presence == absent && !a.staysDone()
}

func (a *app) offer() {
	if a.presence != absent {
		return
	}
	p := a.pod
	a.presence, a.runsAtOffer, a.withdrawSignal = offered, a.runs, 0
	a.passed = a.passed && a.spec.Role != manifest.Main
	a.setStoppedByRequest(false)
	switch {
	case p.mode != supervising, a.isFinishedInit():
	case a.phase == waiting:
		a.startIfClear()
	case a.parent != nil && (a.due || a.parent.isEnding()):
		a.parent.wake()
	case a.runs == a.earlierRuns:
		a.revive()
		p.startOnRequest(a)
	default:
		a.retired, a.completed, a.gaveUp, a.dropped = false, false, false, false
		report := departure{cause: a.blame("", true, a.name()+" was offered again")}
		a.restartWithinBudgets(manifest.Restart, report)
	}
}

// isEnding reports whether the group, or one above it, is down or closing.
func (g *group) isEnding() bool {
	return g != nil && (g.isDown() || g.phase == groupClosing || g.parent.isEnding())
}

func (a *app) withdraw(e Withdraw) {
	if a.presence != offered && a.presence != withdrawn {
		return
	}
	a.presence = withdrawn
	if e.Signal != 0 {
		a.withdrawSignal = e.Signal
	}
	r := &request{Request: Request{Verb: VerbStop, Grace: e.Grace}, apps: []*app{a}}
	a.pod.keepDown(r)
	a.stopOrigin = "as it was withdrawn"
	if e.Grace != nil && *e.Grace == 0 {
		a.stopFor(byRequest, 0, a.stopOrigin)
	}
}

// stopWithdrawn stops the withdrawn apps whose turn has come.
func (p *Pod) stopWithdrawn() {
	if !p.takesOffers || p.mode != supervising {
		return
	}
	up := slices.DeleteFunc(slices.Clone(p.apps), func(a *app) bool { return a.presence != withdrawn || a.isDown() })
	p.stopInTurn(up, "as it was withdrawn")
}

// reportGone ends the offers that can lead to no more runs.
func (p *Pod) reportGone() {
	if !p.takesOffers {
		return
	}
	for _, a := range p.apps {
		over := a.presence == withdrawn || p.mode >= stopping || a.retired && !a.mayBeRevived()
		if a.presence == absent || p.mode != finished && (!a.isDown() || !over) {
			continue
		}
		a.presence = absent
		gone := Gone{App: a.id.App}
		if a.isDown() && a.runs > a.runsAtOffer {
			gone.Exit, gone.Stopped = a.last, a.last.stoppedBy != nobody
		}
		p.do(gone)
	}
}

// mayBeRevived reports whether the failure of another app could start this one, which has ended.
// An init app never waits for that, since what follows it is not offered until it is gone.
func (a *app) mayBeRevived() bool {
	switch g := a.parent; {
	case a.spec.Role == manifest.Init:
		return false
	case slices.ContainsFunc(a.pod.apps, (*app).mayRestartAll):
		return true
	case g == nil:
		return false
	case g.parent != nil:
		return true
	case a.dropped:
		return false
	default:
		return g.spec.Strategy == manifest.OneForAll || g.spec.Strategy == manifest.RestForOne && a.position > 0
	}
}

func (a *app) mayRestartAll() bool {
	byRule := func(rule manifest.RestartRule) bool { return rule.Action.Reaction() == manifest.RestartAll }
	return a.spec.OnExit == manifest.RestartAll || a.spec.OnFailure == manifest.RestartAll ||
		slices.ContainsFunc(a.spec.RestartPolicyRules, byRule)
}
