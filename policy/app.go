package policy

import (
	"time"

	"podinit/manifest"
)

// A phase is a state of an app. They are in the order in which a run takes them.
type phase int

const (
	idle         phase = iota
	waiting            // for its back-off, its gate and its `after`
	preparing          // the preStart hook
	starting           // Start is unanswered
	running            // postStart, probes and a stop all happen here
	cleaning           // Clean is unanswered
	postStopping       // the postStop hook; cleaning comes again after it
)

// An app is the state of one app of the manifest, from one run to the next.
type app struct {
	membership
	pod  *Pod
	spec *manifest.App

	links
	// pastPostStart stays set through restarts.
	pastPostStart bool
	// passed is set once an init app has succeeded, or a sidecar has started.
	passed bool

	presence presence
	// earlierRuns counts its runs in the pod's earlier lives, and runsAtOffer those before its last Offer.
	earlierRuns, runsAtOffer int
	// withdrawSignal, unless 0, replaces its stop signal.
	withdrawSignal int

	id    Run
	phase phase
	run   runState
	// completed means that the app did its job, which serves `after` as well as
	// being ready. retired means that nothing is going to start it again.
	completed, retired bool

	runs           int
	last, previous *Exit
	// gaveUp is set while the app's own budget keeps it down.
	gaveUp bool
	// skipped says what an app that never ran was waiting for when the pod stopped.
	skipped string
	// stoppedByRequest is set until another request starts it. stopOrigin says who asked.
	stoppedByRequest bool
	stopOrigin       string
	// stoppedForChange says that the request was a Change, which is to start it again.
	stoppedForChange bool
	// allowed, if set, is the grace period of the request that stopped it.
	allowed *time.Duration
	// lastOwn is the last exit that nobody asked for, and stoppedWhy the reason
	// for the last stop that somebody did.
	lastOwn    *Exit
	stoppedWhy string
	// lastOOM is the last run that the kernel killed for memory.
	lastOOM *Exit
	// inspected is set while a command runs over the files of its last run, in a held pod.
	inspected bool

	// awakened is set once a request has started a dormant app.
	awakened bool
	schedule schedule

	budget    budget
	backoff   backoff
	wake      timer
	stopTimer timer
	killWatch timer
	exitWait  timer
	probes    [3]prober
}

// links are an app's place in the pod's order.
type links struct {
	// gate is how many of the pod's init apps and sidecars come before it.
	gate              int
	after, dependants []*app
	// hookAhead is the app whose postStart hook this one waits for; behindHook is the reverse.
	hookAhead  *app
	behindHook []*app
	// follows are the apps that start ahead of this one, so stop after it.
	// followers counts those that have this one there, and during a pod's stop
	// only those that are not yet gone.
	follows   []*app
	followers int
}

// runState is all that is forgotten between runs.
type runState struct {
	exit Exit
	// launched: the process came up. started: postStart and the startup probe passed too.
	launched, started, ready, everReady bool
	postStopDone                        bool
	stop                                stopState
	// unkillable: it has outlived SIGKILL by abandonAfter.
	unkillable   bool
	probeFailure string
	// unhealthy is set from when the readiness probe reaches its failure threshold until it passes.
	unhealthy bool
	// stopPassed says that a wrapped command was sent TERM or INT.
	stopPassed bool
	// deferredFailures wait to see whether the app exits.
	deferredFailures []Event
}

func newApp(p *Pod, number int, spec *manifest.App) *app {
	a := &app{pod: p, spec: spec, id: Run{App: number}}
	a.wake.fire = a.startIfClear
	a.stopTimer.fire = a.stopTimeUp
	a.killWatch.fire = a.outliveKill
	a.exitWait.fire = a.countDeferredFailures
	a.renew()
	return a
}

func (a *app) name() string      { return a.spec.Name }
func (a *app) isDown() bool      { return a.phase == idle }
func (a *app) temporary() bool   { return a.spec.Temporary() }
func (a *app) significant() bool { return a.spec.Significant }

func (a *app) leaves() []*app { return []*app{a} }

func (a *app) revive() {
	a.retired, a.completed, a.gaveUp, a.pastPostStart = false, false, false, false
	a.schedule.called = false
}

func (a *app) retire() {
	a.retired = true
	a.wakeDependants()
}

func (a *app) wakeDependants() {
	for _, dependant := range a.dependants {
		dependant.startIfClear()
	}
}

// count keeps the pod's counts of the apps that run or are due to.
func (a *app) count(delta int) {
	a.pod.active += delta
	if a.spec.Role != manifest.Sidecar {
		a.pod.essential += delta
	}
}

// start makes an idle app due to run.
func (a *app) start(notBefore Instant) {
	if a.pod.mode != supervising {
		return
	}
	if a.stoppedByRequest {
		// Its group goes on without it, unless a request is about to start it.
		if !a.pod.isWanted(a) {
			a.reportStarted()
		}
		return
	}
	if a.rest() {
		return
	}
	a.phase = waiting
	a.count(+1)
	if notBefore > a.pod.now {
		a.pod.timers.set(&a.wake, notBefore)
	}
	a.startIfClear()
}

func (a *app) satisfiesAfter() bool {
	return a.completed || a.isDormant() || (a.phase == running && a.run.ready)
}

// startIfClear starts a run of a waiting app, unless something still holds it up.
func (a *app) startIfClear() {
	p := a.pod
	if a.phase != waiting || a.stoppedByRequest || p.mode != supervising {
		return
	}
	clear := !a.wake.isSet() && p.through >= a.gate && !a.awaitsHookAhead() && a.presence != absent
	for _, dependency := range a.after {
		if dependency.satisfiesAfter() {
			continue
		}
		if dependency.retired && !dependency.stoppedByRequest {
			p.stop(dependency.blame(reasonDependencyFailed, true,
				a.name()+" waits for "+dependency.name()+", which has ended and will never be ready"))
			return
		}
		clear = false
	}
	if !clear {
		return
	}
	a.id.Attempt++
	a.run = runState{exit: Exit{StartedAt: p.now}}
	if a.spec.Lifecycle.PreStart != nil {
		a.phase = preparing
		p.do(Hook{a.id, manifest.PreStart})
		return
	}
	a.launch()
}

func (a *app) launch() {
	a.phase = starting
	a.pod.do(Start{a.id})
}

func (a *app) processStarted() {
	a.phase, a.run.launched, a.run.exit.StartedAt = running, true, a.pod.now
	a.runs++
	a.note(Note{Type: noteStarted, Text: "started", Routine: true})
	if a.isWrapped() {
		a.sendUnsent()
	}
	switch {
	case a.run.stop.asked:
		a.driveStop()
	case a.spec.Lifecycle.PostStart != nil:
		a.pod.do(Hook{a.id, manifest.PostStart})
	default:
		a.awaitStartup()
	}
}

// hookDone moves the run on from the hook that it waited for.
func (a *app) hookDone(e HookDone) {
	if e.Kind == manifest.PreStop && a.run.stop.preStop != hookRunning {
		return
	}
	if e.Code != 0 && e.AppExiting && a.phase == running {
		e.AppExiting = false
		a.deferFailure(e)
		return
	}
	failure := ""
	if e.Code != 0 {
		failure = join(": ", e.Kind.String()+" hook failed", e.Message)
		a.note(Note{
			Type:     noteHookFailed,
			Reason:   e.Kind.String(),
			ExitCode: &e.Code,
			Message:  e.Message,
			Text:     failure,
		})
	}
	switch {
	case e.Kind == manifest.PreStart && failure != "":
		a.failToStart(reasonPreStartHookError, e.Code, failure)
	case e.Kind == manifest.PreStart:
		a.launch()
	case e.Kind == manifest.PreStop:
		a.run.stop.preStop = hookOver
		a.driveStop()
	case e.Kind == manifest.PostStop:
		a.clean(0)
	case a.run.stop.asked:
	case failure != "":
		a.stopForFailedCheck(failure, a.grace())
	default:
		a.awaitStartup()
		a.passPostStart()
	}
}

func (a *app) awaitStartup() {
	if a.spec.StartupProbe != nil {
		a.probes[manifest.Startup].begin()
		return
	}
	a.becomeStarted()
}

// becomeStarted follows the postStart hook and the startup probe, and lets what waits for them go on.
func (a *app) becomeStarted() {
	a.run.started = true
	a.reportStart("")
	a.probes[manifest.Liveness].begin()
	a.probes[manifest.Readiness].begin()
	if a.spec.ReadinessProbe == nil && a.spec.Role != manifest.Init {
		a.setReady(true, "")
	}
	if a.spec.Role == manifest.Sidecar {
		a.pod.passPrelude(a)
	}
	a.reportStarted()
}

// markReady keeps track of when the pod as a whole became ready or ceased to be.
func (a *app) markReady(ready bool) {
	if a.run.ready == ready {
		return
	}
	p, before := a.pod, a.pod.unready
	a.run.ready = ready
	if !a.decidesReadiness() {
		return
	}
	if ready {
		p.unready--
	} else {
		p.unready++
	}
	if before == 0 || p.unready == 0 {
		p.readyChangedAt = p.now
	}
}

func (a *app) setReady(ready bool, why string) {
	if a.run.ready == ready {
		return
	}
	a.markReady(ready)
	if !ready {
		a.note(Note{Type: noteUnready, Message: why, Text: "is no longer ready: " + why})
		return
	}
	a.note(Note{Type: noteReady, Text: "is ready", Routine: !a.run.everReady})
	a.run.everReady = true
	a.wakeDependants()
}

func (a *app) note(n Note) {
	n.App = a.name()
	a.pod.do(n)
}
