package workload

import (
	"maps"
	"slices"
	"time"

	"podinit/manifest"
)

// StatefulSet is what is remembered of a StatefulSet. A pod's Index is its ordinal.
type StatefulSet struct {
	Upkeep
	// Current is the last revision that all the pods have been ready at. Those below a partition are made from it.
	Current string `json:"current,omitempty"`
}

// StatefulSetStatus is a StatefulSet's status, with the fields that Kubernetes gives it.
type StatefulSetStatus struct {
	ObservedGeneration int    `json:"observedGeneration"`
	Replicas           int    `json:"replicas"`
	ReadyReplicas      int    `json:"readyReplicas"`
	AvailableReplicas  int    `json:"availableReplicas"`
	CurrentReplicas    int    `json:"currentReplicas"`
	UpdatedReplicas    int    `json:"updatedReplicas"`
	CurrentRevision    string `json:"currentRevision"`
	UpdateRevision     string `json:"updateRevision"`

	// Complete is set if there is nothing left to start, stop or wait for.
	Complete bool `json:"-"`
	// Blocker names an unready pod of an earlier revision that nothing will replace until it is ready or stopped.
	Blocker string `json:"-"`
}

// A lineup is one step's view of a StatefulSet.
type lineup struct {
	*StatefulSet
	spec   *manifest.StatefulSetSpec
	update string
	now    time.Time
	// slots has the pod, or nil, for each wanted ordinal in turn. surplus has the other pods, highest first.
	slots   []*Pod
	surplus []*Pod
	plan    Plan
}

func (s *StatefulSet) lineUp(spec *manifest.StatefulSetSpec, update string, pods []Pod, now time.Time) *lineup {
	l := &lineup{StatefulSet: s, spec: spec, update: update, now: now, slots: make([]*Pod, spec.Replicas)}
	for _, pod := range pods {
		if slot := pod.Index - spec.Ordinals.Start; slot >= 0 && slot < spec.Replicas {
			l.slots[slot] = &pod
		} else {
			l.surplus = append(l.surplus, &pod)
		}
	}
	slices.SortFunc(l.surplus, func(a, b *Pod) int { return b.Index - a.Index })
	return l
}

// Step says what to do next. update is the revision that is wanted, and exclusive is IsExclusive for the storage
// that its pods share. A pod keeps its ordinal until it has ended, so no plan ever makes a second one.
func (s *StatefulSet) Step(
	spec *manifest.StatefulSetSpec, update string, exclusive bool, pods []Pod, now time.Time,
) Plan {
	l := s.lineUp(spec, update, pods, now)
	isRolledOut := len(l.surplus) == 0 && !slices.ContainsFunc(l.slots, func(pod *Pod) bool {
		return pod == nil || pod.Revision != update || !hasServed(*pod, 0, now)
	})
	if s.Current == "" || isRolledOut {
		s.Current = update
	}
	maps.DeleteFunc(s.Failures, func(ordinal int, f *Failure) bool {
		slot := ordinal - spec.Ordinals.Start
		return slot < 0 || slot >= spec.Replicas || f.Revision != l.revisionFor(slot)
	})
	if l.mustHandOver(exclusive) {
		l.stop(l.surplus...)
	} else if l.fill() && l.shed() {
		l.roll()
	}
	l.plan.wakeWhenServed(pods, spec.MinReadySeconds.Duration(), now)
	status := l.status(pods)
	g := goal{update, spec.Ordinals.Start, spec.Replicas, spec.UpdateStrategy.RollingUpdate.Partition}
	s.track(&l.plan, g, status.AvailableReplicas+status.UpdatedReplicas-3*len(l.surplus), status.Complete, now)
	return l.plan
}

func (l *lineup) isOrdered() bool { return l.spec.PodManagementPolicy != manifest.ParallelPods }

func (l *lineup) isAvailable(pod *Pod) bool {
	return pod != nil && hasServed(*pod, l.spec.MinReadySeconds.Duration(), l.now)
}

// isProven is isAvailable, but an updated pod with no probe must also have outlasted its probation.
func (l *lineup) isProven(pod *Pod) bool {
	return l.isAvailable(pod) &&
		(pod.Revision != l.update || hasServed(*pod, provingTime(*pod, l.spec.MinReadySeconds.Duration()), l.now))
}

// revisionFor returns the revision that a new pod in the slot is made from.
func (l *lineup) revisionFor(slot int) string {
	if slot < l.spec.UpdateStrategy.RollingUpdate.Partition {
		return l.Current
	}
	return l.update
}

// isDue reports whether the rolling update has yet to replace the slot's pod.
func (l *lineup) isDue(slot int) bool {
	strategy, pod := l.spec.UpdateStrategy, l.slots[slot]
	return strategy.Type == manifest.UpdateRolling && slot >= strategy.RollingUpdate.Partition &&
		pod != nil && pod.Revision != l.update
}

func (l *lineup) stop(pods ...*Pod) {
	for _, pod := range pods {
		if !pod.Stopping {
			l.plan.Stop = append(l.plan.Stop, pod.Name)
		}
	}
}

// mustHandOver reports whether a single replica must wait for pods of other ordinals to end, as after a change
// to ordinals.start, since they would write to the same storage.
func (l *lineup) mustHandOver(exclusive bool) bool {
	return len(l.slots) == 1 && l.slots[0] == nil &&
		slices.ContainsFunc(l.surplus, func(pod *Pod) bool { return exclusive || pod.Exclusive })
}

// fill starts the pods that are missing, lowest first, and reports whether the step may go on.
func (l *lineup) fill() bool {
	for slot, pod := range l.slots {
		if pod == nil {
			l.start(&l.plan, l.revisionFor(slot), l.spec.Ordinals.Start+slot, l.now)
		}
		if l.isOrdered() && !l.isAvailable(pod) {
			return false
		}
	}
	return true
}

// shed stops the surplus pods, highest first, and reports whether the step may go on. In order, an unavailable
// one is stopped only if all below it are available.
func (l *lineup) shed() bool {
	if !l.isOrdered() || len(l.surplus) == 0 {
		l.stop(l.surplus...)
		return true
	}
	highest := l.surplus[0]
	isUnavailable := func(pod *Pod) bool { return !l.isAvailable(pod) }
	if l.isAvailable(highest) || !slices.ContainsFunc(l.surplus[1:], isUnavailable) {
		l.stop(highest)
	}
	return false
}

// roll stops pods of earlier revisions, highest first. Without maxUnavailable, a pod's turn comes when all above it
// are updated and available. With it, the unavailable pods of every ordinal count against that number.
func (l *lineup) roll() {
	limit := l.spec.UpdateStrategy.RollingUpdate.MaxUnavailable
	room := max(limit.Of(l.spec.Replicas, false), 1)
	for _, pod := range l.slots {
		if limit != "" && !l.isProven(pod) {
			room--
		}
	}
	for slot, pod := range slices.Backward(l.slots) {
		switch {
		case room <= 0:
			return
		case l.isDue(slot) && !pod.Stopping:
			l.stop(pod)
			room--
		case limit == "" && !l.isProven(pod):
			return
		}
	}
}

// Status counts the pods. As in Kubernetes, a terminating pod is among the replicas, but of no revision.
func (s *StatefulSet) Status(
	spec *manifest.StatefulSetSpec, update string, pods []Pod, now time.Time,
) StatefulSetStatus {
	return s.lineUp(spec, update, pods, now).status(pods)
}

func (l *lineup) status(pods []Pod) StatefulSetStatus {
	status := StatefulSetStatus{Replicas: len(pods), CurrentRevision: l.Current, UpdateRevision: l.update}
	for _, pod := range pods {
		status.ReadyReplicas += oneIf(hasServed(pod, 0, l.now))
		status.AvailableReplicas += oneIf(l.isAvailable(&pod))
		status.CurrentReplicas += oneIf(!pod.Stopping && pod.Revision == l.Current)
		status.UpdatedReplicas += oneIf(!pod.Stopping && pod.Revision == l.update)
	}
	status.Complete = len(l.surplus) == 0
	for slot, pod := range slices.Backward(l.slots) {
		status.Complete = status.Complete && l.isAvailable(pod) && !l.isDue(slot)
		isGated := l.isOrdered() || l.spec.UpdateStrategy.RollingUpdate.MaxUnavailable != ""
		if isGated && l.isDue(slot) && !pod.Ready && !pod.Stopping {
			status.Blocker = pod.Name
		}
	}
	return status
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
