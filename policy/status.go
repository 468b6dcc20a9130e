package policy

import (
	"cmp"
	"slices"

	"podinit/manifest"
)

// Phase is a pod's phase, as in Kubernetes.
type Phase string

// The phases.
const (
	Pending   Phase = "Pending"
	Running   Phase = "Running"
	Succeeded Phase = "Succeeded"
	Failed    Phase = "Failed"
)

// Status is a snapshot of a pod. Apps and groups are in manifest order.
type Status struct {
	Phase Phase
	// Reason, Message and ExitCode are set once the pod has succeeded or failed.
	Reason, Message    string
	ExitCode           int
	Initialized, Ready bool
	// Held: it has failed and waits under holdOnFailure. Stopping: its stop is under way.
	Held, Stopping bool
	// OnlyStopped says that a Failed pod owes its exit code to a requested stop alone.
	OnlyStopped bool
	// StopRequested says that a Request ended the pod, and not a signal or an exit.
	StopRequested bool
	// These say when Initialized last became true, and when Ready last changed.
	InitializedAt, ReadyChangedAt Instant
	Apps                          []AppStatus
	Groups                        []GroupStatus
}

// AppStatus has at most one of Waiting, RunningSince and Ended.
type AppStatus struct {
	Waiting      *Waiting
	RunningSince *Instant
	Ended        *Exit
	// Previous is the run before the one that the state is about.
	Previous       *Exit
	Started, Ready bool
	Restarts       int
	// Unhealthy is the last failure of a readiness probe that has reached its threshold.
	Unhealthy string
}

const reasonSkipped, reasonInitializing = "Skipped", "PodInitializing"

// Waiting says why an app is not running.
type Waiting struct {
	Reason, Message string
	// Until is set in a back-off: when the app will restart.
	Until *Instant
}

// GroupStatus is a snapshot of a group.
type GroupStatus struct {
	Running  bool
	Restarts int
	// Reason and Message are set if the group ended by its own choice, or was stopped by hand.
	Reason, Message string
}

// Status takes a snapshot. That of a Kubernetes pod is in the kubelet's words.
func (p *Pod) Status() Status {
	s := p.status()
	if p.spec.Rules().KubeletStatus {
		s.wordAsKubelet()
	}
	return s
}

// IsReady reports whether every main app and sidecar is ready, and the pod is not stopping.
func (p *Pod) IsReady() bool { return p.mode == supervising && p.unready == 0 }

func (p *Pod) status() Status {
	s := Status{
		Phase:          Running,
		Initialized:    p.through == len(p.prelude),
		InitializedAt:  p.initializedAt,
		Ready:          p.unready == 0,
		ReadyChangedAt: p.readyChangedAt,
	}
	s.Held, s.Stopping = p.mode == held, p.mode == stopping
	switch why := &p.ending.cause; {
	case p.mode >= held:
		s.Phase, s.Reason, s.Message, s.ExitCode = Succeeded, why.reason, why.text, why.code
		s.StopRequested = why.reason == ReasonStopped && why.signal == 0
		if why.failed {
			s.Phase, s.OnlyStopped = Failed, why.onlyStopped
		}
	case !s.Initialized || p.mode == restartingAll || slices.ContainsFunc(p.apps, (*app).awaitsFirstRun):
		s.Phase = Pending
	}
	for _, a := range p.apps {
		s.Apps = append(s.Apps, a.status())
	}
	for _, g := range p.groups {
		status := GroupStatus{Running: !g.isDown() && p.mode < held, Restarts: g.restarts}
		if g.ended != nil {
			status.Reason, status.Message = g.ended.reason, g.ended.text
		}
		if apps := g.leaves(); p.mode < stopping &&
			!slices.ContainsFunc(apps, func(a *app) bool { return !a.stoppedByRequest || !a.isDown() }) {
			status.Running, status.Reason, status.Message = false, ReasonStopped, apps[0].waitReason()
		}
		s.Groups = append(s.Groups, status)
	}
	return s
}

func (a *app) awaitsFirstRun() bool {
	return a.runs == 0 && !a.retired && !a.stoppedByRequest && !a.isScheduled() && !a.isDormant()
}

// isOver reports whether the app is down, and only a request could start it.
func (a *app) isOver() bool { return a.phase == idle && (a.retired || a.pod.mode >= stopping) }

// backsOffUntil returns the end of the app's back-off, or of its group's.
func (a *app) backsOffUntil() *Instant {
	if a.wake.isSet() {
		return new(a.wake.at)
	}
	until := a.pod.now
	for s := &a.membership; a.isDown() && s.parent != nil; s = &s.parent.membership {
		if s.due {
			until = max(until, s.notBefore)
		}
	}
	if until == a.pod.now {
		return nil
	}
	return &until
}

func (a *app) status() AppStatus {
	s := AppStatus{Previous: a.last, Restarts: a.restarts()}
	over, until := a.isOver(), a.backsOffUntil()
	switch {
	case a.phase >= running && a.run.launched:
		s.RunningSince, s.Started, s.Ready = new(a.run.exit.StartedAt), a.run.started, a.run.ready
		if a.run.unhealthy {
			s.Unhealthy = a.run.probeFailure
		}
	case a.stoppedByRequest && a.isDown() && a.pod.mode < stopping:
		s.Waiting = &Waiting{Reason: ReasonStopped, Message: a.waitReason()}
	case over && a.last != nil:
		s.Ended, s.Previous = a.last, a.previous
	case over:
		s.Waiting = &Waiting{Reason: reasonSkipped, Message: cmp.Or(a.skipped, a.waitReason())}
	case a.isResting():
		s.Waiting = &Waiting{}
		s.Waiting.Reason, s.Waiting.Message = a.describeRest()
	case a.phase > waiting:
		s.Waiting = &Waiting{Reason: "ContainerCreating"}
	case until != nil:
		s.Waiting = &Waiting{Reason: "CrashLoopBackOff", Until: until}
	default:
		s.Waiting = &Waiting{Reason: reasonInitializing, Message: a.waitReason()}
	}
	return s
}

// waitReason says what keeps an app from starting.
func (a *app) waitReason() string {
	p := a.pod
	if a.stoppedByRequest {
		return "stopped " + a.stopOrigin
	}
	if a.isResting() {
		_, text := a.describeRest()
		return text
	}
	if a.presence == absent {
		return "waiting to be offered"
	}
	if stuck := a.unkillableInWay(); stuck != nil {
		return "waiting for " + stuck.name() + ", which could not be killed"
	}
	for _, dependency := range a.after {
		if !dependency.satisfiesAfter() && dependency.spec.Role != manifest.Init && p.through >= dependency.gate {
			return "waiting for " + dependency.name() + " to be ready"
		}
	}
	if p.through < a.gate {
		if ahead := p.prelude[p.through]; ahead.spec.Role == manifest.Init {
			return "waiting for init app " + ahead.name() + " to succeed"
		}
		return "waiting for sidecar " + p.prelude[p.through].name() + " to start"
	}
	if a.awaitsHookAhead() {
		return "waiting for the postStart hook of " + a.hookAhead.name()
	}
	for s := &a.membership; s.parent != nil; s = &s.parent.membership {
		if g := s.parent; (!g.isDown() || g.ended != nil) && g.next < s.position {
			return "waiting for " + g.members[g.next].name() + " to start"
		}
	}
	return "waiting for its turn"
}
