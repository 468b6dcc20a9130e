package workload

import (
	"maps"
	"slices"
	"time"

	"podinit/manifest"
)

// DaemonSet is what is remembered of a DaemonSet, whose only node is this machine.
type DaemonSet struct{ Upkeep }

// DaemonSetStatus is a DaemonSet's status, with the fields that Kubernetes gives it. They count nodes.
type DaemonSetStatus struct {
	ObservedGeneration     int `json:"observedGeneration"`
	DesiredNumberScheduled int `json:"desiredNumberScheduled"`
	CurrentNumberScheduled int `json:"currentNumberScheduled"`
	UpdatedNumberScheduled int `json:"updatedNumberScheduled"`
	NumberMisscheduled     int `json:"numberMisscheduled"`
	NumberReady            int `json:"numberReady"`
	NumberAvailable        int `json:"numberAvailable"`
	NumberUnavailable      int `json:"numberUnavailable"`

	// Complete is set if there is nothing left to start, stop or wait for.
	Complete bool `json:"-"`
}

// Step says what to do next. update is the revision that is wanted, and exclusive is IsExclusive for its storage.
func (d *DaemonSet) Step(spec *manifest.DaemonSetSpec, update string, exclusive bool, pods []Pod, now time.Time) Plan {
	maps.DeleteFunc(d.Failures, func(_ int, f *Failure) bool { return f.Revision != update })
	var plan Plan
	minReady := spec.MinReadySeconds.Duration()
	surges := spec.UpdateStrategy.Surges() && !exclusive &&
		!slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Exclusive })
	isNew := func(pod Pod) bool { return pod.Revision == update }
	isRelieved := slices.ContainsFunc(pods, func(pod Pod) bool {
		return isNew(pod) && hasServed(pod, provingTime(pod, minReady), now)
	})
	// One old pod may stay: for good under OnDelete, and in a surge for as long as it is the one that serves.
	mayStay := func(pod Pod) bool {
		if spec.UpdateStrategy.Type == manifest.UpdateOnDelete {
			return !slices.ContainsFunc(pods, func(other Pod) bool { return isNew(other) && !other.Stopping })
		}
		return surges && !isRelieved && hasServed(pod, 0, now)
	}
	hasKeptOne := false
	for _, pod := range oldestFirst(pods) {
		switch {
		case pod.Stopping || isNew(pod):
		case !hasKeptOne && mayStay(pod):
			hasKeptOne = true
		default:
			plan.Stop = append(plan.Stop, pod.Name)
		}
	}
	if len(pods) == 0 || surges && len(pods) == 1 && !isNew(pods[0]) {
		d.start(&plan, update, NoIndex, now)
	}
	plan.wakeWhenServed(pods, minReady, now)
	status := d.Status(spec, update, pods, now)
	d.track(&plan, goal{revision: update}, status.UpdatedNumberScheduled, status.Complete, now)
	return plan
}

func oldestFirst(pods []Pod) []Pod {
	return slices.SortedStableFunc(slices.Values(pods), func(a, b Pod) int { return a.Created.Compare(b.Created) })
}

// Status describes the machine by its oldest pod that is not stopping.
func (d *DaemonSet) Status(spec *manifest.DaemonSetSpec, update string, pods []Pod, now time.Time) DaemonSetStatus {
	status := DaemonSetStatus{DesiredNumberScheduled: 1, CurrentNumberScheduled: min(len(pods), 1)}
	active := slices.DeleteFunc(oldestFirst(pods), func(pod Pod) bool { return pod.Stopping })
	if len(active) > 0 {
		status.UpdatedNumberScheduled = oneIf(active[0].Revision == update)
		status.NumberReady = oneIf(active[0].Ready)
		status.NumberAvailable = oneIf(hasServed(active[0], spec.MinReadySeconds.Duration(), now))
	}
	status.NumberUnavailable = 1 - status.NumberAvailable
	status.Complete = len(pods) == 1 && status.NumberAvailable == 1 &&
		(status.UpdatedNumberScheduled == 1 || spec.UpdateStrategy.Type == manifest.UpdateOnDelete)
	return status
}
