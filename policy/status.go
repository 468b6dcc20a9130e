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
}

// Waiting says why an app is not running.
type Waiting struct{ Reason, Message string }

// GroupStatus is a snapshot of a group.
type GroupStatus struct {
	Running  bool
	Restarts int
	// Reason and Message are set if the group ended by its own choice.
	Reason, Message string
}

// Status takes a snapshot.
func (p *Pod) Status() Status {
	s := Status{Phase: Running, Initialized: p.through == len(p.prelude), InitializedAt: p.initializedAt, Ready: p.unready == 0, ReadyChangedAt: p.readyChangedAt}
	switch why := &p.ending.cause; {
	case p.mode >= held:
		s.Phase, s.Reason, s.Message, s.ExitCode = Succeeded, why.reason, why.text, why.code
		if why.failed {
			s.Phase = Failed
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
		s.Groups = append(s.Groups, status)
	}
	return s
}

func (a *app) awaitsFirstRun() bool { return a.runs == 0 && !a.retired }

func (a *app) status() AppStatus {
	s := AppStatus{Previous: a.last, Restarts: max(0, a.runs-1)}
	over := a.phase == idle && (a.retired || a.pod.mode >= stopping)
	switch {
	case a.phase >= running && a.run.launched:
		s.RunningSince, s.Started, s.Ready = new(a.run.exit.StartedAt), a.run.started, a.run.ready
	case over && a.last != nil:
		s.Ended, s.Previous = a.last, a.previous
	case over:
		s.Waiting = &Waiting{"Skipped", cmp.Or(a.skipped, a.obstacle())}
	case a.phase > waiting:
		s.Waiting = &Waiting{Reason: "ContainerCreating"}
	case a.wake.isSet():
		s.Waiting = &Waiting{Reason: "CrashLoopBackOff"}
	default:
		s.Waiting = &Waiting{"PodInitializing", a.obstacle()}
	}
	return s
}

// obstacle says what keeps an app from starting.
func (a *app) obstacle() string {
	p := a.pod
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
	if a.isHeld() {
		return "waiting for the postStart hook of " + a.heldBy.name()
	}
	for s := &a.seat; s.parent != nil; s = &s.parent.seat {
		if g := s.parent; (!g.isDown() || g.ended != nil) && g.next < s.position {
			return "waiting for " + g.members[g.next].name() + " to start"
		}
	}
	return "waiting for its turn"
}
