package policy

import (
	"slices"
	"time"

	"podinit/manifest"
)

// Reasons for the end of a run. The first four are Kubernetes'.
const (
	reasonCompleted          = "Completed"
	ReasonError              = "Error"
	reasonOOMKilled          = "OOMKilled"
	reasonStartError         = "StartError"
	reasonPreStartHookError  = "PreStartHookError"
	reasonGracePeriodExpired = "GracePeriodExpired"
)

// Exit is how one run of an app ended.
type Exit struct {
	Code, Signal int
	Reason       string
	// Detail is podinit's account of it, and Message the app's own.
	Detail, Message       string
	StartedAt, FinishedAt Instant

	// fromLog says that Message is the end of the app's output.
	fromLog bool
	// failedCheck says that the app was stopped because a probe or a hook failed.
	failedCheck bool
	// daemonised says that it succeeded at once, and left a process running.
	daemonised bool
	stoppedBy  stopper
}

func (e *Exit) failed() bool          { return e.Code != 0 || e.failedCheck }
func (e *Exit) uptime() time.Duration { return time.Duration(e.FinishedAt - e.StartedAt) }

// FullMessage puts the two accounts together, as the kubelet does.
func (e *Exit) FullMessage() string { return join(": ", e.Detail, e.Message) }

func (a *app) failToStart(reason string, code int, detail string) {
	a.runs++
	exit := &a.run.exit
	exit.Code, exit.Reason, exit.Detail, exit.FinishedAt = code, reason, detail, a.pod.now
	a.clean(0)
}

// processExited finds the reason for an exit, and has what is left of the run cleaned up.
func (a *app) processExited(e Exited) {
	if a.isWrapped() {
		a.recogniseWrappedStop(e)
	}
	exit, stop := &a.run.exit, &a.run.stop
	exit.Code, exit.Signal, exit.FinishedAt = e.Code, e.Signal, a.pod.now
	switch {
	case e.Code == 0:
		exit.Reason = reasonCompleted
	case stop.expired && e.Signal == sigkill:
		exit.Reason = reasonGracePeriodExpired
		exit.Detail = join("; ", exit.Detail, "killed when its grace period ran out, "+
			seconds(time.Duration(a.pod.now-stop.signalledAt))+" after "+string(a.spec.Lifecycle.StopSignal))
		if e.NoStopHandler {
			exit.Detail += "; as PID 1 of its own namespace it ignores a signal that it does not handle, so " +
				a.adviseStopHandler()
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

func (a *app) adviseStopHandler() string {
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

// clean has the run's remaining processes sent a signal, or killed if it is 0.
func (a *app) clean(signal int) {
	a.phase = cleaning
	a.markReady(false)
	a.stopProbing()
	a.pod.timers.clear(&a.stopTimer)
	a.pod.timers.clear(&a.exitWait)
	if signal == 0 {
		a.watchKill()
	}
	a.pod.do(Clean{Run: a.id, Signal: signal, Again: a.owesPostStop()})
}

// cleaned takes the termination message, and then runs the postStop hook or ends the run.
func (a *app) cleaned(e Cleaned) {
	a.pod.timers.clear(&a.stopTimer)
	a.pod.timers.clear(&a.killWatch)
	a.run.unkillable = false
	if e.LeftRunning {
		a.adviseForeground()
	}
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

// endRun records a run of which nothing is left, and decides what follows.
func (a *app) endRun() {
	exit := a.run.exit
	// A run that was called off during preStart has no result.
	if exit.Reason == "" {
		a.becomeIdle()
		return
	}
	a.previous, a.last = a.last, &exit
	if exit.Reason == reasonOOMKilled {
		a.lastOOM = &exit
	}
	a.note(Note{
		Type: noteExited, ExitCode: &exit.Code, Reason: exit.Reason, Message: exit.FullMessage(),
		Detail:  exit.Detail,
		Text:    exit.sentence(""),
		Routine: exit.stoppedBy != nobody && exit.Reason != reasonGracePeriodExpired || !exit.failed() && !exit.daemonised,
		failure: exit.stoppedBy == nobody && exit.failed(),
	})
	a.becomeIdle()
	if exit.stoppedBy == nobody {
		a.lastOwn = &exit
		a.judgeChange(&exit)
		if !a.run.started && !a.stoppedByRequest {
			a.reportStart(a.startFailure(&exit))
		}
		if a.pod.mode == supervising && !a.stoppedByRequest {
			a.react(&exit)
		}
	}
	a.passPostStart()
}

// startFailure describes a run that ended before it had started; "" if it succeeded.
func (a *app) startFailure(exit *Exit) string {
	if !exit.failed() {
		return ""
	}
	return join(": ", a.name()+" "+exit.verb(), exit.Detail)
}

func (a *app) becomeIdle() {
	a.phase = idle
	a.count(-1)
	a.parent.wake()
	if a.pod.mode == stopping && a.followers == 0 {
		a.pod.release(a)
	}
}

// reaction is what the manifest asks for after this exit.
func (a *app) reaction(exit *Exit) manifest.Reaction {
	for _, rule := range a.spec.RestartPolicyRules {
		if slices.Contains(rule.ExitCodes.Values, exit.Code) == (rule.ExitCodes.Operator == manifest.In) {
			return rule.Action.Reaction()
		}
	}
	if exit.failed() {
		return a.spec.OnFailure
	}
	return a.spec.OnExit
}

// react answers an exit that podinit did not ask for.
func (a *app) react(exit *Exit) {
	p, reaction := a.pod, a.reaction(exit)
	report := departure{cause: a.blame("", exit.failed(), a.name()+" "+exit.verb())}
	switch {
	case reaction == manifest.StopPod:
		p.stop(report.cause.because(ReasonStopPod, "it is set to stop the pod"))
	case a.parent != nil && !a.proven && !a.run.started && exit.failed():
		report.failedToStart = true
		a.reportDeparture(a, report)
	case !reaction.Restarts():
		a.endForGood(report)
	default:
		a.restartWithinBudgets(reaction, report)
	}
}

// restartWithinBudgets restarts the app after its last run, or gives up.
func (a *app) restartWithinBudgets(reaction manifest.Reaction, report departure) {
	p, exit := a.pod, a.last
	switch {
	case a.budget.spent(p.now):
		a.gaveUp = true
		text := "gave up after " + a.budget.String()
		a.note(Note{Type: noteGaveUp, Reason: reasonExceedMaxRestarts, Message: text, Text: text})
		report.cause.reason, report.cause.text = reasonExceedMaxRestarts, a.name()+" "+text
		a.endForGood(report)
	case p.budget.spent(p.now):
		text := "gave up after " + p.budget.String()
		p.do(Note{Type: noteGaveUp, Reason: reasonExceedMaxRestarts, Message: text, Text: text})
		p.stop(a.blame(reasonExceedMaxRestarts, true, "the pod "+text))
	case p.allowance.spent(p.budget.total):
		p.exceedAllowance(a)
	default:
		a.budget.charge(p.now)
		p.budget.charge(p.now)
		report.restart, report.notBefore = true, exit.FinishedAt
		// A member has no back-off unless it asks, since its group's budget ends a
		// crash loop. restartAll renews that budget, so it always backs off.
		if a.spec.Backoff != nil || reaction == manifest.RestartAll {
			report.notBefore = exit.FinishedAt.add(a.backoff.delay(exit.uptime()))
		}
		a.restart(reaction, report)
	}
}

func (a *app) restart(reaction manifest.Reaction, report departure) {
	p := a.pod
	switch {
	case reaction == manifest.RestartAll:
		note := Note{App: a.name(), Reason: "RestartAll"}
		p.noteRestart(note, "restarts the whole pod", a.last.FinishedAt, report.notBefore)
		p.restartAll(report.notBefore)
	case a.parent != nil:
		a.reportDeparture(a, report)
	default:
		p.noteRestart(Note{App: a.name()}, "restarts", a.last.FinishedAt, report.notBefore)
		a.start(report.notBefore)
	}
}

// noteRestart completes and sends a note of a restart, and of its delay.
func (p *Pod) noteRestart(n Note, what string, from, notBefore Instant) {
	n.Type, n.Text = noteRestarting, what
	if notBefore > p.now {
		n.Type, n.Text = noteBackoff, what+" in "+seconds(time.Duration(notBefore-from))
	}
	n.Message = n.Text
	p.do(n)
}

// endForGood handles a final exit: one that leads to no restart.
func (a *app) endForGood(report departure) {
	p, why := a.pod, report.cause
	if a.isScheduled() {
		// It runs again at its next time.
		a.schedule.called = false
		return
	}
	a.completed = !why.failed && (a.run.everReady || a.spec.Role == manifest.Init)
	switch {
	case a.spec.Role == manifest.Init && why.failed:
		why.reason, why.text = reasonInitFailed, "init app "+why.text
		p.stop(why)
	case a.spec.Role == manifest.Init:
		p.passPrelude(a)
	case a.spec.Role == manifest.Sidecar && p.through == a.gate:
		p.stop(a.blame(reasonInitFailed, true, "sidecar "+a.name()+" ended before it had started"))
	case a.spec.Role == manifest.Main:
		p.applyExitPolicy(why)
	}
	if a.parent != nil {
		a.reportDeparture(a, report)
		a.wakeDependants()
		return
	}
	a.retire()
}

// blame makes the app's last exit the cause of something. An exit that podinit
// asked for gives it no code.
func (a *app) blame(reason string, failed bool, text string) cause {
	c := cause{reason: reason, text: text, app: a, failed: failed}
	if a.last != nil && a.last.stoppedBy == nobody {
		c.code = a.last.Code
		c.chain = []string{a.name() + " " + a.last.verb()}
	}
	return c
}
