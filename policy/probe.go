package policy

import (
	"time"

	"podinit/manifest"
)

const (
	// Until a run is first ready, a failed probe is repeated after firstRetry,
	// and then after a quarter longer each time, up to the probe's period.
	firstRetry = 5 * time.Millisecond
	// probeTries is how often a probe that cannot be run is tried in one period.
	probeTries = 3
)

// A prober schedules one probe of one app, and counts its results.
type prober struct {
	app   *app
	kind  manifest.ProbeKind
	spec  *manifest.Probe
	timer timer
	proberRun
}

type proberRun struct {
	inFlight bool
	// awaitsThaw says that the probe came due during a freeze, and overlapsFreeze that
	// one began while the probe was in flight.
	awaitsThaw, overlapsFreeze bool
	launchedAt                 Instant
	// countsAt is when the next result counts toward a threshold, so that early
	// retries cannot use one up.
	countsAt Instant
	retry    time.Duration
	tries    int
	warned   bool
	// streak counts like results in a row: passes up from 1, failures down from -1.
	streak int
}

func (pr *prober) attach(a *app, kind manifest.ProbeKind) {
	pr.app, pr.kind, pr.spec = a, kind, a.spec.Probe(kind)
	pr.timer.fire = pr.launch
}

func (a *app) stopProbing() {
	for i := range a.probes {
		a.pod.timers.clear(&a.probes[i].timer)
		a.probes[i].inFlight, a.probes[i].awaitsThaw = false, false
	}
}

// begin schedules the run's first probe of this kind.
func (pr *prober) begin() {
	p := pr.app.pod
	if pr.spec == nil || p.mode != supervising {
		return
	}
	period := pr.spec.PeriodSeconds.Duration()
	first := max(p.now, pr.app.run.exit.StartedAt.add(pr.spec.InitialDelaySeconds.Duration()))
	pr.proberRun = proberRun{retry: firstRetry, countsAt: first.add(period)}
	if pr.kind == manifest.Liveness {
		// Nothing waits for this probe, and no server could pass it as it is exec'd.
		if pr.spec.InitialDelaySeconds == 0 {
			first = first.add(period)
		}
		pr.countsAt = first
	}
	p.timers.set(&pr.timer, first)
}

// launch runs the probe now, or at the thaw if the pod is frozen.
func (pr *prober) launch() {
	pr.overlapsFreeze = false
	pr.awaitsThaw = pr.app.pod.freeze != unfrozen
	if pr.awaitsThaw {
		return
	}
	pr.inFlight, pr.launchedAt = true, pr.app.pod.now
	pr.app.pod.do(Probe{pr.app.id, pr.kind})
}

// done takes a probe's result, unless something other than the app may have caused a failure.
func (pr *prober) done(e ProbeDone) {
	if !pr.inFlight {
		return
	}
	if e.Outcome != Pass && e.AppExiting {
		e.AppExiting = false
		pr.app.deferFailure(e)
		return
	}
	pr.inFlight = false
	switch {
	case e.Outcome != Pass && pr.overlapsFreeze:
		pr.launch()
	case e.Outcome == Unknown:
		pr.couldNotRun(e.Message)
	default:
		pr.count(e)
	}
}

// count adds a pass or a failure to the streak, and schedules the next probe.
func (pr *prober) count(e ProbeDone) {
	a, p := pr.app, pr.app.pod
	pr.tries = 0
	passed, period := e.Outcome == Pass, pr.spec.PeriodSeconds.Duration()
	if !passed && pr.kind != manifest.Liveness {
		a.run.probeFailure = pr.failure(e.Message)
	}
	excused := !passed && !a.run.everReady && p.now < a.run.exit.StartedAt.add(pr.spec.StartPeriodSeconds.Duration())
	switch {
	case excused:
		pr.streak = 0
	case passed && pr.streak <= 0:
		pr.streak, pr.countsAt = 1, pr.launchedAt.add(period)
	case passed:
		pr.streak, pr.countsAt = pr.streak+1, pr.launchedAt.add(period)
	case p.now >= pr.countsAt:
		pr.streak, pr.countsAt = min(pr.streak, 0)-1, max(pr.countsAt, pr.launchedAt).add(period)
		a.note(Note{
			Type: noteProbeFailed, Reason: pr.kind.String(), Message: e.Message, Text: pr.failure(e.Message),
			failure: -pr.streak == pr.spec.FailureThreshold,
			// Tell once of an app that is not getting ready, as nothing else will.
			Routine: pr.kind != manifest.Readiness || a.run.everReady || -pr.streak != pr.spec.FailureThreshold,
		})
	}

	next := pr.countsAt
	if excused {
		next = p.now.add(pr.spec.StartIntervalSeconds.Duration())
	}
	if !passed && pr.kind != manifest.Liveness && !a.run.everReady && p.spec.Rules().ProbesEagerly {
		next = min(next, p.now.add(pr.retry))
		pr.retry = min(pr.retry+pr.retry/4, period)
	}
	p.timers.set(&pr.timer, next)
	pr.judge(e.Message)
}

func (pr *prober) failure(message string) string {
	return join(": ", pr.kind.String()+" probe failed", message)
}

// judge acts on a streak that has reached its threshold.
func (pr *prober) judge(message string) {
	a := pr.app
	passing, failing := pr.streak >= pr.spec.SuccessThreshold, -pr.streak >= pr.spec.FailureThreshold
	actsAsLiveness := failing && a.run.everReady && a.pod.spec.Rules().RestartsUnhealthy
	switch {
	case pr.kind == manifest.Readiness && (passing || failing) && !actsAsLiveness:
		a.run.unhealthy = failing
		a.setReady(passing, pr.failure(message))
	case pr.kind == manifest.Startup && passing:
		a.pod.timers.clear(&pr.timer)
		a.run.probeFailure = ""
		a.becomeStarted()
	case failing:
		grace := a.grace()
		if own := pr.spec.TerminationGracePeriodSeconds; own != nil {
			grace = own.Duration()
		}
		a.stopForFailedCheck(pr.failure(message), grace)
	}
}

// couldNotRun retries, then drops the result, as the kubelet does.
func (pr *prober) couldNotRun(message string) {
	pr.tries++
	if pr.tries < probeTries {
		pr.launch()
		return
	}
	pr.app.note(Note{
		Type: noteProbeFailed, Reason: pr.kind.String(), Message: "could not be run: " + message,
		Text: pr.kind.String() + " probe could not be run, so it is not counted: " + message, Routine: pr.warned,
	})
	pr.tries, pr.warned = 0, true
	pr.app.pod.timers.set(&pr.timer, pr.app.pod.now.add(pr.spec.PeriodSeconds.Duration()))
}
