package controller

import (
	"fmt"
	"time"

	"podinit/policy/workload"
)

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
	r.Summary = fmt.Sprintf("revision %d: %d of %d updated, %d available",
		current.Number, s.UpdatedReplicas, spec.Replicas, s.AvailableReplicas)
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
		r.Phase = "Stalled"
		r.Stalled = fmt.Sprintf("has made no progress for %v (%s)", spec.ProgressDeadlineSeconds.Duration(), progress)
	case spec.Paused && (s.UpdatedReplicas < s.Replicas || len(k.state.Sets) == 0):
		r.Phase, r.Stalled = "Paused", "is paused"
	case progress == workload.ReasonRolledOut:
		r.Phase = "Degraded"
	}
	r.Spec, r.Status = asJSON(map[string]int{"replicas": spec.Replicas}), asJSON(s)
	if r.Kind == "ReplicaSet" {
		r.Status = asJSON(replicaSetStatus{
			ObservedGeneration:   s.ObservedGeneration,
			Replicas:             s.Replicas,
			FullyLabeledReplicas: s.Replicas,
			ReadyReplicas:        s.ReadyReplicas,
			AvailableReplicas:    s.AvailableReplicas,
			TerminatingReplicas:  s.TerminatingReplicas,
			Conditions:           s.Conditions,
		})
	}
}

func (k *deployment) describeStop(r *Report, cause *stopCause) int {
	return describeServiceStop(r, cause)
}
