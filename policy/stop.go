package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"podinit/manifest"
)

// Reasons for the end of a pod or group.
const (
	ReasonStopped           = "Stopped"
	ReasonStopPod           = "StopPod"
	reasonExitPolicy        = "ExitPolicy"
	reasonAppFailed         = "AppFailed"
	reasonInitFailed        = "InitFailed"
	reasonDependencyFailed  = "DependencyFailed"
	reasonExceedMaxRestarts = "ExceedMaxRestartTimes"
	reasonGroupGaveUp       = "GroupGaveUp"
	reasonGroupStartFailed  = "GroupStartFailed"
	reasonAutoShutdown      = "AutoShutdown"
	reasonDeadlineExceeded  = "DeadlineExceeded"
	ReasonUnkillable        = "Unkillable"
)

// A cause says why a group or the pod ends. The zero cause is a natural end.
type cause struct {
	reason, text string
	// chain runs from the first failure, through each group that it ended.
	chain  []string
	app    *app
	code   int
	failed bool
	signal int
	// onlyStopped says that the code comes from a requested stop, and from no earlier failure.
	onlyStopped bool
}

// because adds a reason why this same event ends the pod.
func (c cause) because(reason, clause string) cause {
	c.reason, c.text = reason, c.text+", and "+clause
	return c
}

// then makes c the cause of a further event.
func (c cause) then(reason, text string) cause {
	c.reason, c.text, c.chain = reason, text, append(slices.Clip(c.chain), text)
	return c
}

// ending is the state of a pod's stop.
type ending struct {
	cause cause
	// requested: someone outside asked, and allows it until requestedBy.
	requested   bool
	requestedBy Instant
	// interrupted follows one SIGINT, and killed a second.
	interrupted, killed bool
	// allowed, if set, is a request's grace period, for the pod and for each app.
	// hurried is that of a later request, which only caps theirs.
	allowed, hurried *time.Duration
	deadline         Instant
	grace, abandon   timer
	engine           engineStop
}

func (p *Pod) applyExitPolicy(why cause) {
	if policy := p.spec.ExitPolicy; policy == manifest.OnAny || (policy == manifest.OnAnyFailure && why.failed) {
		p.stop(why.because(cmp.Or(why.reason, reasonExitPolicy), "exitPolicy is "+string(policy)))
	}
}

func (p *Pod) passDeadline() {
	p.stop(cause{
		reason: reasonDeadlineExceeded, code: CodeDeadline, failed: true,
		text: "it passed its deadline of " + seconds(p.spec.ActiveDeadlineSeconds.Duration()),
	})
}

func (p *Pod) grace() time.Duration {
	return *cmp.Or(p.ending.hurried, p.ending.allowed, new(p.spec.TerminationGracePeriodSeconds.Duration()))
}

// hurry holds a stop under way to a shorter grace period.
func (p *Pod) hurry(grace time.Duration) {
	p.ending.hurried = new(min(grace, p.grace()))
	p.setStopDeadline(min(p.ending.deadline, p.now.add(grace)))
	for _, a := range slices.Backward(p.apps) {
		a.shortenStop(grace)
	}
}

func (p *Pod) setStopDeadline(at Instant) {
	p.ending.deadline = at
	p.timers.set(&p.ending.grace, at)
	if !p.ending.killed {
		p.timers.set(&p.ending.abandon, at.add(abandonAfter))
	}
}

// stopOnRequest stops the pod for someone outside it. grace, if set, replaces the manifest's.
func (p *Pod) stopOnRequest(e Stop, grace *time.Duration) {
	p.beginEngineStop(e)
	switch {
	case grace == nil:
	case p.mode < stopping:
		p.ending.allowed = grace
	case p.mode == stopping:
		p.hurry(*grace)
	}
	if by := p.now.add(*cmp.Or(grace, new(p.grace()))); !p.ending.requested || by < p.ending.requestedBy {
		p.ending.requested, p.ending.requestedBy = true, by
	}
	again := e.Signal == sigint && p.ending.interrupted
	p.ending.interrupted = p.ending.interrupted || e.Signal == sigint
	if p.mode == held {
		p.finish()
		return
	}
	p.stop(cause{
		reason: ReasonStopped,
		signal: e.Signal,
		text:   cmp.Or(e.Why, "stopped by "+string(manifest.SignalOf(e.Signal))),
	})
	if again && !p.ending.killed {
		p.ending.killed, p.ending.requestedBy = true, p.now
		p.timers.set(&p.ending.abandon, min(p.ending.abandon.at, p.now.add(abandonAfter)))
		for _, a := range slices.Backward(p.apps) {
			a.stopFor(byPod, 0, "at once")
			if a.phase == cleaning && a.stopTimer.isSet() {
				a.kill("for what it left running")
			}
		}
	}
}

// stop ends the pod, in the reverse of its start order. The first cause wins.
func (p *Pod) stop(why cause) {
	if p.mode >= stopping {
		return
	}
	for _, a := range p.apps {
		if a.runs == 0 && a.phase != starting {
			a.skipped = a.waitReason()
			if a.phase > waiting {
				a.skipped = "stopped during its preStart hook"
			}
			if !a.isResting() {
				a.note(Note{Type: noteSkipped, Message: a.skipped, Text: "never started: " + a.skipped, Routine: true})
			}
		}
	}
	grace := p.grace()
	p.mode, p.ending.cause = stopping, why
	p.timers.clear(&p.deadline)
	p.timers.clear(&p.allowance.deadline)
	p.setStopDeadline(p.now.add(grace))
	text := cmp.Or(why.text, "every main app has ended")
	p.do(Note{
		Type:    NotePodStopping,
		Reason:  why.reason,
		Message: text,
		Text:    "is stopping: " + text,
		Routine: why.signal == 0,
	})

	var last []*app
	for _, a := range slices.Backward(p.apps) {
		a.stopProbing()
		a.shortenStop(grace)
		// Left to wait its turn, it would be started when its hook ends.
		if a.phase == preparing {
			p.stopApp(a)
		}
		// As under the kubelet, a sidecar's preStop does not wait for its turn.
		if a.spec.Role == manifest.Sidecar && a.phase == running && !a.run.stop.asked && min(grace, a.grace()) > 0 {
			a.beginPreStop()
		}
		if a.followers == 0 {
			last = append(last, a)
		}
	}
	for _, a := range last {
		p.takeTurn(a)
	}
}

// takeTurn stops an app once all that started after it are gone.
func (p *Pod) takeTurn(a *app) {
	if a.isDown() {
		p.release(a)
		return
	}
	p.stopApp(a)
}

func (p *Pod) stopApp(a *app) {
	a.stopFor(byPod, min(a.grace(), p.grace()), "with the pod")
}

// release passes the turn from an app that is gone to those it followed.
func (p *Pod) release(a *app) {
	for _, earlier := range a.follows {
		earlier.followers--
		if earlier.followers == 0 {
			p.takeTurn(earlier)
		}
	}
}

// stopStragglers gives up on the order at the deadline, so that each app still
// gets its signal.
func (p *Pod) stopStragglers() {
	for _, a := range slices.Backward(p.apps) {
		p.stopApp(a)
	}
}

func (p *Pod) capToDeadline(t Instant) Instant {
	if p.mode == stopping {
		return min(t, p.ending.deadline)
	}
	return t
}

// restartAll stops every app at once, with no preStop, as the kubelet does.
func (p *Pod) restartAll(notBefore Instant) {
	p.mode, p.startOverAt = restartingAll, notBefore
	for _, g := range p.groups {
		g.phase = groupDown
	}
	for _, a := range slices.Backward(p.apps) {
		a.stopFor(byRestartAll, min(a.grace(), lastChance), "to restart with the whole pod")
	}
}

// abandon finishes a pod whose apps have survived SIGKILL.
func (p *Pod) abandon() {
	var stuck []string
	for _, a := range p.apps {
		if !a.isDown() {
			stuck = append(stuck, a.name())
		}
	}
	p.ending.cause = cause{
		reason: ReasonUnkillable, code: CodeInternal, failed: true,
		text: sayUnkillable(strings.Join(stuck, ", ")),
	}
	p.finish()
}

// conclude settles the result once every app is down.
func (p *Pod) conclude() {
	p.timers.clear(&p.ending.grace)
	p.timers.clear(&p.ending.abandon)
	p.endEngineStop()
	why := &p.ending.cause
	if why.reason == "" || why.reason == ReasonStopped {
		p.judgeByApps(why)
	}
	if why.failed {
		why.code = cmp.Or(why.code, 1)
	}
	if !why.failed || !p.spec.HoldOnFailure || p.ending.requested {
		p.finish()
		return
	}
	p.mode = held
	p.do(Note{
		Type:     noteHeld,
		ExitCode: &why.code,
		Reason:   why.reason,
		Message:  why.text,
		Text:     "is held for inspection until it is told to stop",
	})
	p.do(Hold{})
}

// judgeByApps finds the result of a pod that no one exit stopped.
func (p *Pod) judgeByApps(why *cause) {
	verdict := p.firstFailure(byPod)
	neverRan := func(a *app) bool {
		return a.spec.Role == manifest.Main && a.runs == 0 && !a.stoppedByRequest && !a.isResting()
	}
	switch {
	case why.reason != ReasonStopped:
		*why = verdict
		return
	case !verdict.failed && slices.ContainsFunc(p.apps, neverRan):
		verdict = cause{code: 128 + cmp.Or(why.signal, sigterm), failed: true, onlyStopped: true}
	case verdict.app != nil && verdict.app.last.stoppedBy != byPod:
		why.text += ", and " + verdict.text
	case verdict.app != nil:
		// The code is that of an app that the stop ended, but another may have failed by itself.
		other := p.firstFailure(nobody)
		verdict.onlyStopped = !other.failed
		why.text = join(", and ", why.text, other.text)
	}
	verdict.reason, verdict.text, verdict.signal = why.reason, why.text, why.signal
	*why = verdict
}

// firstFailure blames the first main app whose last exit failed, else the first
// group that gave up for good. Without either it returns the zero cause.
// Exits that a later stopper than upTo asked for do not count.
func (p *Pod) firstFailure(upTo stopper) cause {
	for _, a := range p.apps {
		// A scheduled run that failed is no more the pod's result than one that was restarted.
		counts := a.spec.Role == manifest.Main && !a.isScheduled()
		if counts && a.last != nil && p.spoilsResult(a.last) && a.last.stoppedBy <= upTo {
			return a.failure()
		}
	}
	for _, g := range p.groups {
		if g.lost {
			verdict := *g.ended
			verdict.code = 1
			return verdict
		}
	}
	return cause{}
}

// failure gives the app's last exit as a cause, with any budget or group that it exhausted.
func (a *app) failure() cause {
	verdict := a.blame(reasonAppFailed, true, a.name()+" "+a.last.verb())
	if a.gaveUp {
		verdict.reason, verdict.text = reasonExceedMaxRestarts, a.name()+" gave up after "+a.budget.String()
	}
	for g := a.parent; g != nil; g = g.parent {
		if g.lost && g.ended.app == a {
			verdict = *g.ended
		}
	}
	verdict.code = a.last.Code
	return verdict
}

func (p *Pod) finish() {
	p.mode = finished
	why := &p.ending.cause
	p.do(Note{
		Type:     NoteFinished,
		ExitCode: &why.code,
		Reason:   why.reason,
		Message:  why.text,
		Text:     p.verdict(),
		Routine:  true,
	})
	p.reportGone()
	p.answerTheRest()
	p.do(Finish{why.code})
}
