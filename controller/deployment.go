package controller

import (
	"encoding/json"
	"slices"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy/workload"
)

// deployment is the kind of a Deployment and of a ReplicaSet.
type deployment struct {
	balancers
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
	// InSetup is set if the pod could not even be made.
	InSetup bool `json:"inSetup,omitempty"`
}

func deploymentTraits(w *manifest.Workload) traits {
	spec := w.Deployment
	return traits{
		newKind:      newDeployment,
		hasRollouts:  w.Kind != "ReplicaSet",
		isPaused:     spec.Paused,
		isIdle:       spec.Replicas == 0,
		replicas:     &spec.Replicas,
		historyLimit: spec.RevisionHistoryLimit,
		// A rollout keeps a record of each replica that it replaces.
		recordLimit: max(minServiceRecords, spec.Replicas),
	}
}

func newDeployment(c *controller, saved json.RawMessage) (kind, error) {
	k := &deployment{balancers: balancers{c: c}}
	return k, restore(saved, &k.state)
}

// withReplicas returns a copy of a workload that has replicas, with that many.
func withReplicas(w *manifest.Workload, replicas int) *manifest.Workload {
	scaled := *w
	switch {
	case w.StatefulSet != nil:
		scaled.StatefulSet = new(*w.StatefulSet)
	case w.Compose != nil:
		scaled.Compose = new(*w.Compose)
	default:
		scaled.Deployment = new(*w.Deployment)
	}
	*traitsOf(&scaled).replicas = replicas
	return &scaled
}

// spec returns the manifest's spec, with the strategy that the pods' storage may require.
func (k *deployment) spec() *manifest.DeploymentSpec {
	c := k.c
	return k.state.EffectiveSpec(c.desired.Workload.Deployment, c.current().Hash, c.observed(), c.isExclusive)
}

func (k *deployment) reconcile(now time.Time) time.Time {
	// After a power cut, the progress may be older than the history.
	isForgotten := func(s *workload.Set) bool { return k.c.templates[s.Revision] == nil }
	k.state.Sets = slices.DeleteFunc(k.state.Sets, isForgotten)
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

// accepted cuts the back-off short once an apply has passed the checks that a pod failed.
func (k *deployment) accepted() {
	if f := k.state.Failure; f != nil && f.InSetup {
		k.state.Failure = nil
		k.state.Forgive(f.Revision)
	}
}

func (k *deployment) needs(hash string) bool { return k.state.Needs(hash) }

func (k *deployment) save() json.RawMessage { return asJSON(k.state) }
