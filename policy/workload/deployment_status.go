package workload

import (
	"fmt"
	"slices"
	"time"

	"podinit/manifest"
)

// The reasons of a Deployment's condition Progressing.
const (
	reasonUpdating  = "ReplicaSetUpdated"
	ReasonRolledOut = "NewReplicaSetAvailable"
	ReasonStalled   = "ProgressDeadlineExceeded"
	reasonPaused    = "DeploymentPaused"
)

// Progress is the furthest that a rollout has come. Its deadline is renewed only when it comes further, so
// a pod that flaps, or that fails and is replaced, does not renew it.
type Progress struct {
	Revision  string    `json:"revision"`
	Replicas  int       `json:"replicas"`
	At        time.Time `json:"at"`
	Updated   int       `json:"updated,omitempty"`
	Ready     int       `json:"ready,omitempty"`
	Available int       `json:"available,omitempty"`
	Old       int       `json:"old,omitempty"`
}

// advance renews the deadline if any count of reached is better than before.
func (p *Progress) advance(reached Progress) {
	hasMore := reached.Updated > p.Updated || reached.Ready > p.Ready || reached.Available > p.Available
	if !hasMore && reached.Old >= p.Old {
		return
	}
	p.At = reached.At
	p.Updated = max(p.Updated, reached.Updated)
	p.Ready = max(p.Ready, reached.Ready)
	p.Available = max(p.Available, reached.Available)
	p.Old = min(p.Old, reached.Old)
}

// DeploymentStatus is a Deployment's status, with the fields that Kubernetes gives it. A terminating pod
// is in one counter only.
type DeploymentStatus struct {
	ObservedGeneration  int        `json:"observedGeneration"`
	Replicas            int        `json:"replicas"`
	UpdatedReplicas     int        `json:"updatedReplicas"`
	ReadyReplicas       int        `json:"readyReplicas"`
	AvailableReplicas   int        `json:"availableReplicas"`
	UnavailableReplicas int        `json:"unavailableReplicas"`
	TerminatingReplicas int        `json:"terminatingReplicas"`
	Conditions          Conditions `json:"conditions,omitempty"`
}

// Status describes the pods as they are once the last plan has been carried out.
func (d *Deployment) Status(spec *manifest.DeploymentSpec, current string, pods []Pod, now time.Time) DeploymentStatus {
	status := DeploymentStatus{Conditions: slices.Clone(d.Conditions)}
	for _, pod := range pods {
		if pod.Stopping {
			status.TerminatingReplicas++
			continue
		}
		status.Replicas++
		status.UpdatedReplicas += count(pod.Revision == current || isReplicaSet(spec))
		status.ReadyReplicas += count(pod.Ready)
		status.AvailableReplicas += count(isAvailable(spec, pod, now))
	}
	for _, s := range d.Sets {
		status.UnavailableReplicas += s.Size
	}
	status.UnavailableReplicas = max(status.UnavailableReplicas-status.AvailableReplicas, 0)
	return status
}

// Complete reports whether there are just the pods that the spec asks for, all available.
func (s DeploymentStatus) Complete(spec *manifest.DeploymentSpec) bool {
	return s.Replicas == spec.Replicas && s.UpdatedReplicas == spec.Replicas && s.AvailableReplicas == spec.Replicas &&
		(s.TerminatingReplicas == 0 || spec.PodReplacementPolicy != manifest.TerminationComplete)
}

func count(it bool) int {
	if it {
		return 1
	}
	return 0
}

// judge sets the conditions, after the plan has been made.
func (r *rollout) judge() {
	if isReplicaSet(r.spec) {
		return
	}
	after := DeploymentStatus{
		Replicas:            r.sum(func(s *Set) int { return len(s.active) }),
		AvailableReplicas:   r.sum(func(s *Set) int { return s.available }),
		TerminatingReplicas: len(r.terminating),
	}
	if after.AvailableReplicas >= r.floor {
		r.Conditions.set("Available", "True", "MinimumReplicasAvailable", "Deployment has minimum availability.", r.now)
	} else {
		const message = "Deployment does not have minimum availability."
		r.Conditions.set("Available", "False", "MinimumReplicasUnavailable", message, r.now)
	}
	reached := r.reached()
	after.UpdatedReplicas = reached.Updated
	best, reason := &r.Progress, r.Conditions.Find("Progressing").Reason
	begins := best.Revision != r.current || best.Replicas != r.spec.Replicas || reason == reasonPaused
	if begins {
		*best = reached
	} else {
		best.advance(reached)
	}
	progressing := func(status, reason, what string) {
		r.Conditions.set("Progressing", status, reason, fmt.Sprintf("Revision %s %s.", r.current, what), r.now)
	}
	switch deadline := best.At.Add(r.spec.ProgressDeadlineSeconds.Duration()); {
	case r.spec.Paused:
		r.Conditions.set("Progressing", "Unknown", reasonPaused, "Deployment is paused", r.now)
	case after.Complete(r.spec) || reason == ReasonRolledOut && !begins:
		progressing("True", ReasonRolledOut, "has successfully progressed")
	case deadline.After(r.now):
		progressing("True", reasonUpdating, "is progressing")
		r.plan.wake(deadline)
	default:
		progressing("False", ReasonStalled, "has timed out progressing")
	}
}

// reached returns the counts by which the rollout's progress is measured.
func (r *rollout) reached() Progress {
	p := Progress{Revision: r.current, Replicas: r.spec.Replicas, At: r.now}
	for _, s := range r.Sets {
		if s.Revision != r.current {
			// Twice, since a pod that is told to stop has one more step to take.
			p.Old += 2 * len(s.active)
			continue
		}
		p.Updated, p.Available = len(s.active), s.available
		for _, pod := range s.active {
			p.Ready += count(pod.Ready)
		}
	}
	if r.waitsForEnds() || r.spec.Strategy.Type == manifest.Recreate {
		p.Old += len(r.terminating)
	}
	return p
}
