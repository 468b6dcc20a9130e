package policy

import (
	"cmp"
	"time"

	"podinit/manifest"
)

// A phase is a step of an app's life, in the order that a run takes them.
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

type app struct {
	seat
	pod  *Pod
	spec *manifest.App

	gate              int
	after, dependants []*app
	// heldBy is the app whose postStart hook this one waits for; holds is the reverse.
	heldBy *app
	holds  []*app
	// pastPostStart stays set through restarts.
	pastPostStart bool
	// follows are the apps that start ahead of this one, so stop after it.
	// followers counts those that have this one there, and during a pod's stop
	// only those that are not yet gone.
	follows   []*app
	followers int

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
	// parked: it was stopped by hand, as parkedBy says, and only a request starts it.
	parked   bool
	parkedBy string
	// allowed, if set, is the grace period of the request that parked it.
	allowed *time.Duration
	// lastOwn is the last exit that nobody asked for, and stoppedWhy the reason
	// for the last stop that somebody did.
	lastOwn    *Exit
	stoppedWhy string
	// lastOOM is the last run that the kernel killed for memory.
	lastOOM *Exit

	budget    budget
	backoff   backoff
	wake      timer
	stopTimer timer
	killWatch timer
	probes    [3]prober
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
}

func newApp(p *Pod, index int, spec *manifest.App) *app {
	a := &app{
		pod: p, spec: spec, id: Run{App: index},
		budget:  budget{limit: spec.MaxRestarts, window: spec.WithinSeconds},
		backoff: backoff{settings: cmp.Or(spec.Backoff, p.spec.Backoff)},
	}
	a.wake.fire = a.startIfClear
	a.stopTimer.fire = a.stopTimeUp
	a.killWatch.fire = a.outliveKill
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		a.probes[kind].attach(a, kind)
	}
	return a
}

func (a *app) name() string      { return a.spec.Name }
func (a *app) isDown() bool      { return a.phase == idle }
func (a *app) temporary() bool   { return a.spec.Temporary() }
func (a *app) significant() bool { return a.spec.Significant }

func (a *app) leaves() []*app { return []*app{a} }

func (a *app) revive() {
	a.retired, a.completed, a.gaveUp, a.pastPostStart = false, false, false, false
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
	if a.parked {
		// Its group goes on without it, unless a request is about to start it.
		if !a.pod.isWanted(a) {
			a.reportStarted()
		}
		return
	}
	a.phase = waiting
	a.count(+1)
	if notBefore > a.pod.now {
		a.pod.timers.set(&a.wake, notBefore)
	}
	a.startIfClear()
}

func (a *app) satisfiesAfter() bool { return a.completed || (a.phase == running && a.run.ready) }

func (a *app) startIfClear() {
	p := a.pod
	if a.phase != waiting || a.parked || p.mode != supervising {
		return
	}
	clear := !a.wake.isSet() && p.through >= a.gate && !a.isHeld()
	for _, dependency := range a.after {
		if dependency.satisfiesAfter() {
			continue
		}
		if dependency.retired && !dependency.parked {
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
	switch {
	case a.run.stop.asked:
		a.driveStop()
	case a.spec.Lifecycle.PostStart != nil:
		a.pod.do(Hook{a.id, manifest.PostStart})
	default:
		a.awaitStartup()
	}
}

func (a *app) hookDone(e HookDone) {
	if e.Kind == manifest.PreStop && a.run.stop.preStop != hookRunning {
		return
	}
	failure := ""
	if e.Code != 0 {
		failure = join(": ", e.Kind.String()+" hook failed", e.Message)
		a.note(
			Note{Type: noteHookFailed, Reason: e.Kind.String(), ExitCode: &e.Code, Message: e.Message, Text: failure},
		)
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
		a.stopForFault(failure, a.grace())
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

func (a *app) failToStart(reason string, code int, detail string) {
	a.runs++
	exit := &a.run.exit
	exit.Code, exit.Reason, exit.Detail, exit.FinishedAt = code, reason, detail, a.pod.now
	a.clean(0)
}

func (a *app) processExited(e Exited) {
	exit, stop := &a.run.exit, &a.run.stop
	exit.Code, exit.Signal, exit.FinishedAt = e.Code, e.Signal, a.pod.now
	switch {
	case e.Code == 0:
		exit.Reason = reasonCompleted
	case stop.expired && e.Signal == sigkill:
		exit.Reason = reasonGracePeriodExpired
		exit.Detail = join("; ", exit.Detail, "killed when its grace period ran out, "+
			seconds(time.Duration(a.pod.now-stop.signalledAt))+" after "+string(a.spec.Lifecycle.StopSignal))
		if e.Deaf {
			exit.Detail += "; as PID 1 of its own namespace it ignores a signal that it does not handle, so " + a.cureForDeafness()
		}
	case e.OOM && !stop.killed:
		exit.Reason = reasonOOMKilled
		exit.Detail = join("; ", exit.Detail, a.describeOOM())
	case exit.stoppedBy != nobody && a.endedAsAsked(e):
		exit.Reason = ReasonStopped
	default:
		exit.Reason = ReasonError
	}
	if !stop.asked || stop.killed {
		a.clean(0)
		return
	}
	// What is left of an app that was asked to stop gets the same request, and
	// the rest of the grace period.
	a.clean(a.spec.Lifecycle.StopSignal.Number())
	if !stop.signalled {
		stop.signalled, stop.signalledAt = true, a.pod.now
	}
	a.setKillTimer()
}

// endedAsAsked reports whether the exit code is that of a signal which asks for a
// stop. An app may die of the signal, or handle it and then exit with that code.
func (a *app) endedAsAsked(e Exited) bool {
	switch e.Code - 128 {
	case sigterm, sigint, a.spec.Lifecycle.StopSignal.Number():
		return true
	case sigkill:
		return a.run.stop.killed
	default:
		return false
	}
}

func (a *app) cureForDeafness() string {
	if a.spec.SecurityContext.CanPtrace() {
		return "handle it, or drop SYS_PTRACE, which calls for that namespace"
	}
	return "handle it, or set shareProcessNamespace: true"
}

func (a *app) describeOOM() string {
	if limit := a.spec.Resources.Limits.Memory; limit != "" {
		return "out of memory (limit " + string(limit) + ")"
	}
	if limit := a.pod.spec.Resources.Limits.Memory; limit != "" {
		return "out of memory (the pod's limit is " + string(limit) + ")"
	}
	return "out of memory"
}

func (a *app) owesPostStop() bool {
	return a.run.launched && !a.run.postStopDone && a.spec.Lifecycle.PostStop != nil
}

func (a *app) clean(signal int) {
	a.phase = cleaning
	a.markReady(false)
	a.stopProbing()
	a.pod.timers.clear(&a.stopTimer)
	if signal == 0 {
		a.watchKill()
	}
	a.pod.do(Clean{Run: a.id, Signal: signal, Again: a.owesPostStop()})
}

func (a *app) cleaned(e Cleaned) {
	a.pod.timers.clear(&a.stopTimer)
	a.pod.timers.clear(&a.killWatch)
	a.run.unkillable = false
	exit := &a.run.exit
	switch {
	case e.Message != "":
		exit.Message, exit.fromLog = e.Message, false
	case exit.Message == "" && exit.Code != 0 && a.spec.TerminationMessagePolicy == manifest.FallbackToLogsOnError:
		exit.Message, exit.fromLog = e.Log, true
	}
	if !a.owesPostStop() {
		a.endRun()
		return
	}
	a.run.postStopDone = true
	if a.pod.ending.killed {
		a.clean(0)
		return
	}
	a.phase = postStopping
	a.pod.do(Hook{a.id, manifest.PostStop})
	a.limitPostStop()
}

func (a *app) note(n Note) {
	n.App = a.name()
	a.pod.do(n)
}
