package controller

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy/workload"
)

// deployment is the kind of a Deployment and of a ReplicaSet.
type deployment struct {
	rotation
	state struct {
		workload.Deployment
		// Failure is that of the last pod that ended by itself.
		Failure *replicaFailure `json:"failure,omitempty"`
	}
}

type replicaFailure struct {
	Pod      string    `json:"pod"`
	Revision string    `json:"revision"`
	Text     string    `json:"text"`
	At       time.Time `json:"at"`
	// InSetup: the pod could not even be made.
	InSetup bool `json:"inSetup,omitempty"`
}

// spec is the manifest's, but for the strategy that the pods' storage may require.
func (k *deployment) spec() *manifest.DeploymentSpec {
	c := k.c
	return k.state.EffectiveSpec(c.desired.Workload.Deployment, c.current().Hash, c.observed(), c.isExclusive)
}

func (k *deployment) reconcile(now time.Time) time.Time {
	// After a power cut, the progress may be older than the history.
	k.state.Sets = slices.DeleteFunc(
		k.state.Sets,
		func(s *workload.Set) bool { return k.c.templates[s.Revision] == nil },
	)
	plan := k.state.Step(k.spec(), k.c.current().Hash, k.c.observed(), now)
	k.follow(plan)
	for _, p := range k.c.pods() {
		if f := k.state.Failure; f != nil && (p.Ready || p.Begun && f.InSetup) && p.Revision == k.c.current().Hash &&
			p.Created.After(f.At) {
			k.state.Failure = nil
		}
	}
	return plan.WakeAt
}

func (k *deployment) ended(p *pod, end *api.Pod, now time.Time) {
	k.drain(p)
	if end == nil {
		return
	}
	observed := p.Pod
	observed.Stopping = p.Stopping || end.Status.Reason == "Stopped"
	if !observed.Stopping {
		k.state.Failure = &replicaFailure{p.Name, p.Revision, failureText(end), now, end.Status.Reason == reasonSetup}
	}
	k.state.Ended(observed, k.c.sample(p.Revision).Backoff, now)
}

// retrySetup cuts the back-off short once an apply has passed the checks that a pod failed.
func (k *deployment) retrySetup() {
	if f := k.state.Failure; f != nil && f.InSetup {
		k.state.Failure = nil
		k.state.Forgive(f.Revision)
	}
}

func (k *deployment) needs(hash string) bool { return k.state.Needs(hash) }

func (k *deployment) save() json.RawMessage { return asJSON(k.state) }

type replicaSetStatus struct {
	ObservedGeneration   int                 `json:"observedGeneration"`
	Replicas             int                 `json:"replicas"`
	FullyLabeledReplicas int                 `json:"fullyLabeledReplicas"`
	ReadyReplicas        int                 `json:"readyReplicas"`
	AvailableReplicas    int                 `json:"availableReplicas"`
	TerminatingReplicas  int                 `json:"terminatingReplicas"`
	Conditions           workload.Conditions `json:"conditions,omitempty"`
}

func (k *deployment) describe(r *Report, now time.Time) {
	spec, current := k.spec(), k.c.current()
	s := k.state.Status(spec, current.Hash, k.c.observed(), now)
	s.ObservedGeneration = r.Metadata.Generation
	if k.c.stopping() {
		s.Conditions, s.UnavailableReplicas = nil, 0
	}
	r.Ready, r.Wanted, r.Settled = s.ReadyReplicas, spec.Replicas, s.Complete(spec)
	r.Summary = fmt.Sprintf(
		"revision %d: %d of %d updated, %d available",
		current.Number,
		s.UpdatedReplicas,
		spec.Replicas,
		s.AvailableReplicas,
	)
	if old := s.Replicas - s.UpdatedReplicas; old > 0 {
		r.Summary += fmt.Sprintf(", %d old", old)
	}
	if s.TerminatingReplicas > 0 {
		r.Summary += fmt.Sprintf(", %d terminating", s.TerminatingReplicas)
	}
	failure, progress := k.state.Failure, s.Conditions.Find("Progressing").Reason
	if failure != nil && failure.Revision == current.Hash {
		r.Details = []string{"pod " + failure.Pod + " ended: " + failure.Text}
	}
	r.Phase = "Progressing"
	switch {
	case r.Settled:
		r.Phase = "Available"
	case r.Details != nil && failure.InSetup:
		r.Phase, r.Stalled = "Stalled", "cannot set up its pods"
		s.Conditions = append(s.Conditions, workload.Condition{
			Type:               "ReplicaFailure",
			Status:             "True",
			Reason:             "FailedCreate",
			Message:            failure.Text,
			LastTransitionTime: failure.At.UTC().Truncate(time.Second),
		})
	case progress == workload.ReasonStalled:
		r.Phase, r.Stalled = "Stalled", fmt.Sprintf(
			"has made no progress for %v (%s)",
			spec.ProgressDeadlineSeconds.Duration(),
			progress,
		)
	case spec.Paused && (s.UpdatedReplicas < s.Replicas || len(k.state.Sets) == 0):
		r.Phase, r.Stalled = "Paused", "is paused"
	case progress == workload.ReasonRolledOut:
		r.Phase = "Degraded"
	}
	r.Spec, r.Status = asJSON(map[string]int{"replicas": spec.Replicas}), asJSON(s)
	if r.Kind == "ReplicaSet" {
		r.Status = asJSON(
			replicaSetStatus{
				s.ObservedGeneration,
				s.Replicas,
				s.Replicas,
				s.ReadyReplicas,
				s.AvailableReplicas,
				s.TerminatingReplicas,
				s.Conditions,
			},
		)
	}
}
