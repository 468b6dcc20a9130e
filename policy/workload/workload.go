// Package workload decides which pods a Deployment, StatefulSet, DaemonSet, Job or Knative
// Service needs. Like policy it is pure: the spec, the live pods and the time go in,
// and a Plan comes out. What it remembers is in exported fields, whose JSON the
// controller stores.
package workload

import (
	"cmp"
	"slices"
	"time"
)

// NoIndex is the index of any pod but an Indexed Job's or a StatefulSet's.
const NoIndex = -1

// Pod is a pod that has not ended.
type Pod struct {
	Name string `json:"name"`
	// Revision is the hash of its template.
	Revision   string    `json:"revision"`
	Index      int       `json:"index"`
	Created    time.Time `json:"created"`
	Ready      bool      `json:"ready,omitempty"`
	ReadySince time.Time `json:"readySince,omitzero"`
	// Stopping is set once it has been told to stop, and Dismissed if its controller told it.
	Stopping  bool `json:"stopping,omitempty"`
	Dismissed bool `json:"dismissed,omitempty"`
	Restarts  int  `json:"restarts,omitempty"`
	// Unprobed is set if one of its apps is ready as soon as it runs.
	Unprobed bool `json:"-"`
	// Exclusive is set if IsExclusive holds for its storage.
	Exclusive bool `json:"-"`
}

// Plan must be carried out before the next step: first the stops, then the starts.
type Plan struct {
	Stop  []string
	Start []Start
	// WakeAt, unless zero, is when to step again even if nothing has happened.
	WakeAt time.Time
}

// Start asks for one pod.
type Start struct {
	Revision string
	// Failures are those that the index has had.
	Index, Failures int
}

func (p *Plan) wake(at time.Time) {
	if p.WakeAt.IsZero() || at.Before(p.WakeAt) {
		p.WakeAt = at
	}
}

// dismiss stops the count pods that would be missed least.
func (p *Plan) dismiss(pods []Pod, count int) {
	rank := func(pod Pod) int {
		if pod.Ready {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(pods, func(a, b Pod) int {
		return cmp.Or(
			rank(a)-rank(b),
			b.ReadySince.Compare(a.ReadySince),
			b.Restarts-a.Restarts,
			b.Created.Compare(a.Created),
		)
	})
	for _, pod := range pods[:max(count, 0)] {
		p.Stop = append(p.Stop, pod.Name)
	}
}

// Condition is a condition of a Deployment, ReplicaSet or Job.
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	Message            string    `json:"message,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

// Conditions hold one of each type.
type Conditions []Condition

// Find gives the zero condition for a type that is not there.
func (cs Conditions) Find(kind string) Condition {
	if i := slices.IndexFunc(cs, func(c Condition) bool { return c.Type == kind }); i >= 0 {
		return cs[i]
	}
	return Condition{}
}

func (cs *Conditions) set(kind, status, reason, message string, now time.Time) {
	next := Condition{kind, status, reason, message, stamp(now)}
	i := slices.IndexFunc(*cs, func(c Condition) bool { return c.Type == kind })
	if i < 0 {
		*cs = append(*cs, next)
		return
	}
	if (*cs)[i].Status == status {
		next.LastTransitionTime = (*cs)[i].LastTransitionTime
	}
	(*cs)[i] = next
}

// stamp returns a time as a status shows it: in UTC and whole seconds, as in Kubernetes.
func stamp(at time.Time) time.Time { return at.UTC().Truncate(time.Second) }

// doubled returns the back-off after that many failures: first for one, and twice as long for each further
// one.
func doubled(first, most time.Duration, failures int) time.Duration {
	for ; failures > 1 && first < most && first > 0; failures-- {
		first *= 2
	}
	return min(first, most)
}
