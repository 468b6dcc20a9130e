package workload

import (
	"slices"
	"time"

	"podinit/manifest"
)

// Deployment is what is remembered of a Deployment or a ReplicaSet.
type Deployment struct {
	// Sets are oldest first.
	Sets []*Set `json:"sets,omitempty"`
	// Replicas and Ceiling, which adds the surge, are those that the sets are sized for.
	Replicas int `json:"replicas"`
	Ceiling  int `json:"ceiling"`
	// Deferred is set while terminating pods hold up a scaling, which will keep to the sets' Base.
	Deferred bool `json:"deferred,omitempty"`

	Progress   Progress   `json:"progress"`
	Conditions Conditions `json:"conditions,omitempty"`
}

// Set is the pods of one revision: a ReplicaSet, in Kubernetes.
type Set struct {
	Revision string `json:"revision"`
	Size     int    `json:"size"`
	Base     int    `json:"base,omitempty"`
	// Failures counts the rounds of pods that have failed in a row.
	Failures int       `json:"failures,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
	RetryAt  time.Time `json:"retryAt,omitzero"`

	active    []Pod
	available int
}

// A rollout is one step's view of a Deployment.
type rollout struct {
	*Deployment
	spec    *manifest.DeploymentSpec
	current string
	now     time.Time
	// ceiling is the replicas plus the surge, and floor less those that may be unavailable.
	ceiling, floor int
	terminating    []Pod
	plan           Plan
}

// bounds gives the most pods that there may be, and the fewest that must be available.
func bounds(spec *manifest.DeploymentSpec) (ceiling, floor int) {
	if spec.Strategy.Type != manifest.RollingUpdate || spec.Replicas == 0 {
		return spec.Replicas, spec.Replicas
	}
	shares := spec.Strategy.RollingUpdate
	surge, unavailable := shares.MaxSurge.Of(spec.Replicas, true), shares.MaxUnavailable.Of(spec.Replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return spec.Replicas + surge, max(spec.Replicas-unavailable, 0)
}

func isReplicaSet(spec *manifest.DeploymentSpec) bool { return spec.Strategy.Type == "" }

func availableAt(spec *manifest.DeploymentSpec, pod Pod) time.Time {
	return pod.ReadySince.Add(spec.MinReadySeconds.Duration())
}

func isAvailable(spec *manifest.DeploymentSpec, pod Pod, now time.Time) bool {
	return pod.Ready && !availableAt(spec, pod).After(now)
}

// probation is how long a pod with no probe must stay up before it displaces an old
// one. An app that crashes as it starts is ready for a moment of each run, which a
// kubelet is mostly too slow to see.
const probation = time.Second

// Step says what to do next. current is the revision that is wanted.
func (d *Deployment) Step(spec *manifest.DeploymentSpec, current string, pods []Pod, now time.Time) Plan {
	r := &rollout{Deployment: d, spec: spec, current: current, now: now}
	r.ceiling, r.floor = bounds(spec)
	r.observe(pods)
	if d.Replicas != spec.Replicas || d.Deferred || spec.Paused && len(r.sized()) <= 1 {
		r.scale()
	}
	if !d.Deferred {
		d.Replicas, d.Ceiling = spec.Replicas, r.ceiling
	}
	if !spec.Paused && !d.Deferred {
		r.roll()
	}
	r.act()
	r.judge()
	newest := len(d.Sets) - 1
	d.Sets = slices.DeleteFunc(d.Sets, func(s *Set) bool { return s.Size == 0 && s.Base == 0 && s != d.Sets[newest] })
	return r.plan
}

func (d *Deployment) find(revision string) *Set {
	if i := slices.IndexFunc(d.Sets, func(s *Set) bool { return s.Revision == revision }); i >= 0 {
		return d.Sets[i]
	}
	return nil
}

// Needs reports whether pods of the revision may yet be started.
func (d *Deployment) Needs(revision string) bool { return d.find(revision) != nil }

// observe sorts the pods into their sets, and counts those that are available.
func (r *rollout) observe(pods []Pod) {
	if isReplicaSet(r.spec) && len(r.Sets) > 0 && r.Sets[0].Revision != r.current {
		// Its pods stay, and only new ones have the new template, which has yet to fail.
		r.Sets[0] = &Set{Revision: r.current, Size: r.Sets[0].Size}
	}
	for _, s := range r.Sets {
		s.active, s.available = nil, 0
	}
	displacing := !isReplicaSet(r.spec) &&
		slices.ContainsFunc(pods, func(pod Pod) bool { return !pod.Stopping && pod.Revision != r.current })
	for _, pod := range pods {
		if isReplicaSet(r.spec) {
			pod.Revision = r.current
		}
		if pod.Stopping {
			r.terminating = append(r.terminating, pod)
			continue
		}
		s := r.find(pod.Revision)
		if s == nil {
			s = &Set{Revision: pod.Revision}
			r.Sets = slices.Insert(r.Sets, 0, s)
		}
		at := availableAt(r.spec, pod)
		proven := pod.ReadySince.Add(probation)
		if displacing && pod.Unprobed && pod.Revision == r.current && proven.After(at) {
			at = proven
		}
		s.active = append(s.active, pod)
		if pod.Ready && !at.After(r.now) {
			s.available++
		} else if pod.Ready {
			r.plan.wake(at)
		}
	}
}

func (r *rollout) sum(of func(*Set) int) (total int) {
	for _, s := range r.Sets {
		total += of(s)
	}
	return total
}

func (r *rollout) total() int { return r.sum(func(s *Set) int { return s.Size }) }

func (r *rollout) sized() []*Set {
	return slices.DeleteFunc(slices.Clone(r.Sets), func(s *Set) bool { return s.Size == 0 })
}

func (r *rollout) waitsForEnds() bool {
	return r.spec.PodReplacementPolicy == manifest.TerminationComplete
}

// room returns how many pods the sets may still grow by.
func (r *rollout) room() int {
	if !r.waitsForEnds() {
		return r.ceiling - r.total()
	}
	return r.ceiling - len(r.terminating) - r.sum(func(s *Set) int { return max(s.Size, len(s.active)) })
}

// shrink takes up to count from the set, but no available pod that the floor needs.
func (r *rollout) shrink(s *Set, count int) (taken int) {
	kept := func(s *Set) int { return min(s.available, s.Size) }
	taken = max(min(count, s.Size, s.Size-kept(s)+max(r.sum(kept)-r.floor, 0)), 0)
	s.Size -= taken
	return taken
}

// scale answers a change of replicas, and in mid-rollout keeps the sets in proportion.
func (r *rollout) scale() {
	sets := r.sized()
	if !r.Deferred {
		for _, s := range sets {
			s.Base = s.Size
		}
	}
	r.Deferred = false
	switch {
	case len(sets) == 1:
		sets[0].Size = r.spec.Replicas
	case len(sets) == 0 && r.spec.Paused && len(r.Sets) > 0:
		r.Sets[len(r.Sets)-1].Size = r.spec.Replicas
	case len(sets) > 1:
		r.scaleInProportion(sets)
	}
	for _, s := range r.Sets {
		if !r.Deferred {
			s.Base = 0
		}
	}
}

// scaleInProportion shares a change of replicas among the sets of a rollout, by their sizes before it.
func (r *rollout) scaleInProportion(sets []*Set) {
	aim := func(s *Set) int { return (2*s.Base*r.ceiling + r.Ceiling) / max(2*r.Ceiling, 1) }
	excess := r.total() - r.ceiling
	// Of two as large, the newer grows first and the older shrinks first.
	if excess < 0 {
		slices.Reverse(sets)
	}
	slices.SortStableFunc(sets, func(a, b *Set) int { return b.Base - a.Base })
	for _, s := range sets {
		excess -= r.shrink(s, min(s.Size-aim(s), excess))
	}
	for _, s := range sets {
		excess -= r.shrink(s, excess)
	}
	if excess == 0 {
		return
	}
	// However large the surge, no revision needs more pods than the replicas.
	grow := func(s *Set, size int) { s.Size += max(min(min(size, r.spec.Replicas)-s.Size, r.room()), 0) }
	for _, s := range sets {
		grow(s, aim(s))
	}
	grow(sets[0], r.spec.Replicas)
	r.Deferred = r.room() <= 0 && r.total() < r.ceiling && len(r.terminating) > 0
}

// roll moves towards the current revision, as far as the bounds allow.
func (r *rollout) roll() {
	newest := r.find(r.current)
	if newest == nil {
		newest = &Set{Revision: r.current}
	}
	r.Sets = append(slices.DeleteFunc(r.Sets, func(s *Set) bool { return s == newest }), newest)
	old := r.Sets[:len(r.Sets)-1]
	if r.spec.Strategy.Type != manifest.RollingUpdate || r.total() == newest.Size {
		for _, s := range old {
			s.Size = 0
		}
		newest.Size = r.spec.Replicas
		return
	}
	for shrunk := true; shrunk; {
		newest.Size = min(newest.Size+max(r.room(), 0), r.spec.Replicas)
		before := r.total()
		// New pods that are not available may never be, so they buy nothing.
		budget := before - r.floor - (newest.Size - min(newest.available, newest.Size))
		for _, s := range old {
			budget -= r.shrink(s, min(s.Size-s.available, budget))
		}
		for _, s := range old {
			budget -= r.shrink(s, budget)
		}
		shrunk = r.total() < before
	}
}

// act stops and starts pods until each set has its size, or may not grow yet.
func (r *rollout) act() {
	for _, s := range r.Sets {
		if excess := len(s.active) - s.Size; excess > 0 {
			r.plan.dismiss(s.active, excess)
			r.terminating = append(r.terminating, s.active[:excess]...)
			s.active = s.active[excess:]
			s.available = min(s.available, s.Size)
		}
	}
	room := r.ceiling - r.sum(func(s *Set) int { return len(s.active) })
	if r.waitsForEnds() {
		room -= len(r.terminating)
	}
	recreating := r.spec.Strategy.Type == manifest.Recreate &&
		r.spec.PodReplacementPolicy != manifest.TerminationStarted
	for _, s := range slices.Backward(r.Sets) {
		switch {
		case len(s.active) == s.Size:
		case recreating && slices.ContainsFunc(r.terminating, func(pod Pod) bool { return pod.Revision != s.Revision }):
		case s.RetryAt.After(r.now):
			r.plan.wake(s.RetryAt)
		default:
			for ; len(s.active) < s.Size && room > 0; room-- {
				r.plan.Start = append(r.plan.Start, Start{Revision: s.Revision, Index: NoIndex})
				s.active = append(s.active, Pod{})
			}
		}
	}
}

// Ended takes note of a pod that has ended. Those that end by themselves are
// replaced as their containers are restarted: at once, and then after a growing delay.
func (d *Deployment) Ended(pod Pod, backoff *manifest.Backoff, now time.Time) {
	s := d.find(pod.Revision)
	// Pods that fail together are one failure.
	if s == nil || pod.Stopping || pod.Created.Before(s.FailedAt) {
		return
	}
	if now.Sub(pod.Created) > backoff.ResetSeconds.Duration() {
		s.Failures = 0
	}
	s.FailedAt, s.RetryAt = now, now
	if s.Failures > 0 {
		s.RetryAt = now.Add(doubled(backoff.InitialSeconds.Duration(), backoff.MaxSeconds.Duration(), s.Failures))
	}
	s.Failures++
}

// Forgive ends the revision's back-off.
func (d *Deployment) Forgive(revision string) {
	if s := d.find(revision); s != nil {
		s.Failures, s.RetryAt = 0, time.Time{}
	}
}
