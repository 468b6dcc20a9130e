// Package policy makes every decision about a pod: what starts when, what
// restarts, in what order things stop, and what the result is. It is pure:
// events go in with the time, actions come out.
//
// Pod.Step is the way in. The app*.go files hold one app's state machine, group.go and
// member.go the OTP supervisors above apps, stop.go the end of the whole pod, request*.go
// the operator's commands, and signals.go, freeze.go and exec.go what else reaches a pod
// from outside. change*.go give a running pod a new manifest, and presence.go lets apps come
// and go under one manifest. status.go, report.go and why.go only describe the state.
package policy

import (
	"time"

	"podinit/manifest"
)

type podMode int

const (
	unbegun podMode = iota
	supervising
	restartingAll // every app is being stopped, to start over
	stopping
	held
	finished
)

// Pod is the state of one pod. It is not safe for concurrent use.
type Pod struct {
	spec    *manifest.Pod
	apps    []*app
	groups  []*group
	members map[string]member
	// numbered holds the apps by their Run.App.
	numbered   map[int]*app
	nextNumber int
	// takesOffers is set in a pod from NewAbsent.
	takesOffers bool

	// prelude holds the init apps and sidecars; the first `through` of them are
	// done or started. gated[n] holds the apps that wait for n to be.
	prelude []*app
	through int
	gated   [][]*app

	mode      podMode
	budget    budget
	allowance allowance
	// active counts the apps that run or are due to; essential leaves out sidecars.
	active, essential int
	// stoppedByRequest counts the apps stopped by hand; the pod stays up for them.
	stoppedByRequest int
	requests         []*request
	// unready counts the main apps and sidecars that are not ready.
	unready                       int
	readyChangedAt, initializedAt Instant
	begunAt                       Instant
	// startOverAt is when a restartAll may start the first app.
	startOverAt Instant
	ending      ending

	attached attached
	freeze   freezeState
	// execs counts the commands of `podinit exec`, which would be frozen with their app.
	execs int

	// began is the clock time of Instant 0, if it is known.
	began    time.Time
	clock    clock
	now      Instant
	timers   timers
	deadline timer
	woken    []*group
	actions  []Action
}

// New prepares the policy for a pod that has been loaded and validated.
func New(spec *manifest.Pod) *Pod {
	p := &Pod{numbered: make(map[int]*app, len(spec.Apps))}
	p.deadline.fire = p.passDeadline
	p.allowance.deadline.fire = p.passJobDeadline
	p.ending.grace.fire = p.stopStragglers
	p.ending.abandon.fire = p.abandon
	p.arrange(spec, nil)
	return p
}

// Step answers one event. Time must not run backwards between calls.
// After Finish, only a Request, a Change or an Offer gets an answer.
func (p *Pod) Step(now Instant, e Event) []Action {
	if p.mode == finished {
		return p.answerLate(e)
	}
	p.now, p.actions = now, nil
	p.handle(e)
	for p.settle(); p.mode != finished; p.settle() {
		t := p.timers.takeDue(now)
		if t == nil {
			break
		}
		t.fire()
	}
	p.reportGone()
	return p.actions
}

// Deadline says when the pod next needs a Tick.
func (p *Pod) Deadline() (Instant, bool) {
	if p.mode == finished || len(p.timers.heap) == 0 {
		return 0, false
	}
	return p.timers.heap[0].at, true
}

// StopDeadline returns the end of the time that a stop from outside allows. It is set once a
// signal or a Request has asked the whole pod to stop, or a wrapped command has been sent a stop.
func (p *Pod) StopDeadline() (Instant, bool) {
	if passedAt := p.attached.stopPassedAt; passedAt != nil && !p.ending.requested {
		return passedAt.add(p.spec.TerminationGracePeriodSeconds.Duration()), true
	}
	return p.ending.requestedBy, p.ending.requested
}

// handle passes an event to the part of the pod that it is about.
func (p *Pod) handle(e Event) {
	switch e := e.(type) {
	case Begin:
		p.begin()
	case Stop:
		p.stopOnRequest(e, nil)
	case Request:
		p.receive(e)
	case Change:
		p.receiveChange(e)
	case Offer:
		p.numbered[e.App].offer()
	case Withdraw:
		p.numbered[e.App].withdraw(e)
	case Allow:
		p.allow(e.Allowance)
	case Signalled:
		p.routeSignal(e)
	case ClockSet:
		p.setClock(e.Now)
	case FreezeAsked:
		p.beginFreeze()
	case Thawed:
		p.endFreeze()
	case ExecAsked:
		if a := p.numbered[e.App]; a != nil {
			a.admitExec()
		}
	case ExecEnded:
		p.endExec(e)
	case Started:
		if a := p.current(e.Run, starting); a != nil {
			a.processStarted()
		}
	case StartFailed:
		if a := p.current(e.Run, starting); a != nil {
			if p.spec.Rules().KubeletStartError {
				e.Code = kubeletStartErrorCode
			}
			a.failToStart(reasonStartError, e.Code, e.Message)
		}
	case Exited:
		if a := p.current(e.Run, running); a != nil {
			a.processExited(e)
		}
	case Cleaned:
		if a := p.current(e.Run, cleaning); a != nil {
			a.cleaned(e)
		}
	case ProbeDone:
		if a := p.current(e.Run, running); a != nil {
			a.probes[e.Kind].done(e)
		}
	case HookDone:
		during := [...]phase{preparing, running, running, postStopping}[e.Kind]
		if a := p.current(e.Run, during); a != nil {
			a.hookDone(e)
		}
	}
}

// current returns the run's app, or nil for an event that comes too late.
func (p *Pod) current(run Run, during phase) *app {
	if a := p.numbered[run.App]; a != nil && a.id == run && a.phase == during {
		return a
	}
	return nil
}

func (p *Pod) begin() {
	if p.mode != unbegun {
		return
	}
	p.begunAt = p.now
	p.setDeadline()
	if p.spec.Allowance != nil {
		p.allow(*p.spec.Allowance)
	}
	p.startAll(p.now)
}

func (p *Pod) setDeadline() {
	p.timers.clear(&p.deadline)
	if limit := p.spec.ActiveDeadlineSeconds; limit != nil {
		p.timers.set(&p.deadline, p.begunAt.add(limit.Duration()))
	}
}

// startAll makes every app due, at the pod's beginning or after a restartAll.
func (p *Pod) startAll(notBefore Instant) {
	p.mode = supervising
	for _, a := range p.apps {
		a.revive()
		a.passed = a.staysDone()
		if a.passed {
			a.completed, a.retired = true, true
		}
	}
	p.countPassed()
	for _, a := range p.apps {
		if a.parent == nil && !a.passed {
			a.start(notBefore)
		}
	}
	for _, g := range p.groups {
		if g.parent == nil {
			g.revive()
			g.start(notBefore)
		}
	}
}

// passPrelude lets the next apps start if a was holding them up.
func (p *Pod) passPrelude(a *app) {
	a.passed = true
	for p.through < len(p.prelude) && p.prelude[p.through].passed {
		p.through++
		if p.through == len(p.prelude) {
			p.initializedAt = p.now
		}
		for _, next := range p.gated[p.through] {
			next.startIfClear()
		}
	}
}

// countPassed finds how far the prelude is through.
func (p *Pod) countPassed() {
	p.through = 0
	for p.through < len(p.prelude) && p.prelude[p.through].passed {
		p.through++
	}
}

// settle lets the requests and the woken groups act, then sees whether that ends the pod.
// Groups act here, not where they are woken, so that none is ever re-entered.
func (p *Pod) settle() {
	for {
		for len(p.requests) > 0 && p.serveRequests() {
		}
		p.stopWithdrawn()
		acted := len(p.woken) > 0
		for i := 0; i < len(p.woken); i++ {
			p.woken[i].awake = false
			p.woken[i].advance()
		}
		p.woken = p.woken[:0]
		switch {
		case acted && len(p.requests) > 0:
		case p.mode == supervising && p.essential == 0 && p.stoppedByRequest == 0 && !p.isBetweenManifests() &&
			!p.hasSchedule():
			p.stop(cause{})
		case p.mode == restartingAll && p.active == 0:
			p.startAll(p.startOverAt)
		case p.mode == stopping && p.active == 0:
			p.conclude()
		default:
			return
		}
	}
}

// do adds an action to the answer of the current step.
func (p *Pod) do(a Action) {
	p.thawFor(a)
	p.actions = append(p.actions, a)
}
