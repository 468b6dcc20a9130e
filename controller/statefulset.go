package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

// statefulSet is the kind of a StatefulSet.
//
// Two things keep an ordinal to one pod. The policy starts none while the last is among the live ones, which a
// successor adopts. And the pod's name is a lock under the state root, which a new pod gets only once every
// process of the last has gone, whatever the controller believes.
type statefulSet struct {
	upkeep
	state workload.StatefulSet
}

func statefulSetTraits(spec *manifest.StatefulSetSpec) traits {
	return traits{
		newKind:      newStatefulSet,
		hasRollouts:  true,
		hasOrdinals:  true,
		isIdle:       spec.Replicas == 0,
		replicas:     &spec.Replicas,
		historyLimit: spec.RevisionHistoryLimit,
		recordLimit:  max(minServiceRecords, spec.Replicas),
	}
}

func newStatefulSet(c *controller, saved json.RawMessage) (kind, error) {
	k := &statefulSet{}
	k.upkeep = upkeep{balancers{c: c}, &k.state.Upkeep}
	return k, restore(saved, &k.state)
}

// addsOrdinals reports whether next has an ordinal that old lacks. Both are nil for another kind.
func addsOrdinals(old, next *manifest.StatefulSetSpec) bool {
	if old == nil || next == nil {
		return false
	}
	return next.Ordinals.Start < old.Ordinals.Start ||
		next.Ordinals.Start+next.Replicas > old.Ordinals.Start+old.Replicas
}

// isStranger reports whether another pod has taken an ordinal's name while there was no controller.
// A pod that does not answer counts as the set's own. It blocks, so it must not run on the loop.
func isStranger(handle *pods.Pod, owner *manifest.Workload) bool {
	// Asking a Pod changes it.
	asked := *handle
	status, err := asked.StatusWithin(time.Second)
	if err == nil && owner.Compose != nil {
		return handle.Live && status.Metadata.Labels[manifest.ComposeServiceLabel] == ""
	}
	return err == nil && handle.Live && status.Metadata.Labels[workloads.PodNameLabel] != manifest.ParseKey(handle.Name).Name
}

func (k *statefulSet) reconcile(now time.Time) time.Time {
	c, update := k.c, k.c.current().Hash
	if c.templates[k.state.Current] == nil {
		// After a power cut, the progress may be older than the history.
		k.state.Current = ""
	}
	k.forgetCauses()
	plan := k.state.Step(c.desired.Workload.StatefulSet, update, c.isExclusive(update), c.observed(), now)
	k.follow(plan)
	return plan.WakeAt
}

func (k *statefulSet) describe(r *Report, now time.Time) {
	spec := k.c.desired.Workload.StatefulSet
	s := k.state.Status(spec, k.c.current().Hash, k.c.observed(), now)
	s.ObservedGeneration = r.Metadata.Generation
	s.CurrentRevision, s.UpdateRevision = k.c.bareName()+"-"+s.CurrentRevision, k.c.bareName()+"-"+s.UpdateRevision
	r.Ready, r.Wanted, r.Settled = s.ReadyReplicas, spec.Replicas, s.Complete
	r.Summary = k.summary(spec.Replicas, s.AvailableReplicas)
	if s.Blocker != "" {
		r.Summary += fmt.Sprintf("; waits for %s to be ready, or for `podinit stop %[1]s`", s.Blocker)
	}
	k.describePhase(r, now)
	r.Spec, r.Status = asJSON(map[string]int{"replicas": spec.Replicas}), asJSON(s)
	// Names that differ only in a number are in its order once the shorter come first.
	slices.SortFunc(r.Pods, func(a, b PodReport) int {
		return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name))
	})
}

func (k *statefulSet) needs(hash string) bool { return hash == k.state.Current }

func (k *statefulSet) save() json.RawMessage { return asJSON(k.state) }
