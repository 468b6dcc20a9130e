package policy

import (
	"cmp"
	"time"

	"podinit/manifest"
)

// A stopper is who asked an app to stop.
type stopper int

const (
	nobody stopper = iota
	byPod
	byGroup
	byRestartAll
	byRequest
)

type hookProgress int

const (
	hookUnbegun hookProgress = iota
	hookRunning
	hookOver
)

// stopState follows a stop through preStop, the signal and SIGKILL.
type stopState struct {
	asked, signalled, killed bool
	// expired means that SIGKILL came because the grace period ran out.
	expired     bool
	preStop     hookProgress
	grace       time.Duration
	deadline    Instant
	signalledAt Instant
}

// grace is the time that a stop of the app may take. A request's replaces the manifest's.
func (a *app) grace() time.Duration {
	return *cmp.Or(a.pod.ending.allowed, a.allowed, new(a.spec.TerminationGracePeriodSeconds.Duration()))
}

// stop asks the app to stop, on behalf of its group.
func (a *app) stop() { a.stopFor(byGroup, a.grace(), "as its group asks") }

// stopFor asks the app to stop, in whatever phase it is. A run that has already
// ended or failed by itself keeps that result.
func (a *app) stopFor(who stopper, grace time.Duration, why string) {
	switch a.phase {
	case idle:
	case waiting:
		a.pod.timers.clear(&a.wake)
		a.becomeIdle()
	case preparing:
		a.clean(0)
	case starting, running:
		if !a.run.stop.asked {
			a.run.exit.stoppedBy = who
		}
		if who == byRestartAll {
			a.run.stop.preStop = hookOver
		}
		a.ask(grace, why)
	case cleaning, postStopping:
		a.shortenStop(grace)
	}
}

// stopForFailedCheck stops an app whose probe or hook failed. That makes the exit a
// failure, whatever its code.
func (a *app) stopForFailedCheck(failure string, grace time.Duration) {
	a.run.exit.Detail, a.run.exit.failedCheck = failure, true
	a.ask(grace, "because its "+failure)
}

// ask begins the stop of an app that has a process, or shortens the stop that is under way.
func (a *app) ask(grace time.Duration, why string) {
	stop := &a.run.stop
	if stop.asked {
		a.shortenStop(grace)
		return
	}
	stop.asked, stop.grace, stop.deadline = true, grace, a.pod.now.add(grace)
	a.stoppedWhy = why
	a.markReady(false)
	a.stopProbing()
	a.note(Note{Type: noteStopping, Message: why, Text: "is stopping " + why, Routine: !a.run.exit.failedCheck})
	a.shortenStop(grace)
}

// shortenStop holds a stop under way to a new grace period and to the pod's deadline.
func (a *app) shortenStop(grace time.Duration) {
	stop := &a.run.stop
	if stop.asked {
		stop.grace = min(stop.grace, grace)
		stop.deadline = a.pod.capToDeadline(min(stop.deadline, a.pod.now.add(grace)))
	}
	switch {
	case a.phase == running:
		a.driveStop()
	case a.phase == cleaning && a.stopTimer.isSet():
		a.setKillTimer()
	case a.phase == postStopping:
		a.limitPostStop()
	}
}

// driveStop takes the next step of a stop that the state allows.
func (a *app) driveStop() {
	stop := &a.run.stop
	switch {
	case !stop.asked || stop.killed:
	case stop.grace == 0:
		a.kill("at once")
	case stop.signalled:
		a.setKillTimer()
	case a.pod.now < stop.deadline && !a.pod.ending.engine.hooksOver && a.beginPreStop():
		a.pod.timers.set(&a.stopTimer, stop.deadline)
	case stop.preStop == hookRunning:
		a.giveUpOnHook(manifest.PreStop)
	default:
		stop.signalled, stop.signalledAt = true, a.pod.now
		a.pod.do(Signal{a.id, a.stopSignal()})
		a.setKillTimer()
	}
}

// beginPreStop starts the hook if it is due, and reports whether it is running.
func (a *app) beginPreStop() bool {
	if stop := &a.run.stop; stop.preStop == hookUnbegun && a.spec.Lifecycle.PreStop != nil {
		stop.preStop = hookRunning
		a.pod.do(Hook{a.id, manifest.PreStop})
	}
	return a.run.stop.preStop == hookRunning
}

func (a *app) setKillTimer() {
	stop := &a.run.stop
	a.pod.timers.set(&a.stopTimer, max(stop.deadline, stop.signalledAt.add(min(lastChance, stop.grace))))
}

// limitPostStop gives the hook a grace period of its own, within the pod's
// deadline but at least lastChance, as long as the pod is not abandoned first.
func (a *app) limitPostStop() {
	p := a.pod
	limit := max(p.capToDeadline(p.now.add(a.grace())), p.now.add(lastChance))
	if p.mode == stopping {
		limit = min(limit, p.ending.deadline.add(2*lastChance))
	}
	if p.ending.killed {
		limit = p.now
	}
	if !a.stopTimer.isSet() || limit < a.stopTimer.at {
		p.timers.set(&a.stopTimer, limit)
	}
}

// stopTimeUp ends whichever step of a stop has run out of time.
func (a *app) stopTimeUp() {
	switch stop := &a.run.stop; {
	case a.phase == postStopping:
		a.giveUpOnHook(manifest.PostStop)
	case a.phase == cleaning:
		a.kill("for what it left running")
	case !stop.signalled:
		a.giveUpOnHook(manifest.PreStop)
	default:
		stop.expired = true
		a.kill("as its grace period is over")
	}
}

func (a *app) giveUpOnHook(kind manifest.HookKind) {
	a.hookDone(HookDone{Kind: kind, Code: CodeDeadline, Message: "it ran out of time"})
}

func (a *app) kill(why string) {
	a.run.stop.killed = true
	a.pod.timers.clear(&a.stopTimer)
	routine := a.phase == running || a.isWrapped()
	a.note(Note{Type: noteKilling, Message: why, Text: "gets SIGKILL " + why, Routine: routine})
	a.pod.do(Kill{a.id})
	a.watchKill()
}

// watchKill times a SIGKILL, so that an app that survives it is named.
func (a *app) watchKill() {
	if !a.killWatch.isSet() && !a.run.unkillable {
		a.pod.timers.set(&a.killWatch, a.pod.now.add(abandonAfter))
	}
}

// outliveKill reports an app that has survived SIGKILL, and does no more. The process may
// yet die, and a second run beside it would not be safe. A pod that is stopping has a
// deadline of its own for this.
func (a *app) outliveKill() {
	a.run.unkillable = true
	if a.pod.mode < stopping {
		text := "is still there " + seconds(abandonAfter) + " after SIGKILL, and any restart waits for it; " +
			unkillableHint
		a.note(Note{Type: noteUnkillable, Reason: ReasonUnkillable, Message: text, Text: text})
	}
}

const unkillableHint = "a process may be frozen or stuck in the kernel"

func sayUnkillable(names string) string { return names + " could not be killed; " + unkillableHint }
