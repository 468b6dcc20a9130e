package workload

import (
	"time"

	"podinit/manifest"
)

// StallAfter is how long a StatefulSet or a DaemonSet may come no nearer to its goal before it is called stalled.
// Neither has a field for that, so it is a Deployment's default. It changes no decision.
const StallAfter = 600 * time.Second

// Upkeep is what a StatefulSet and a DaemonSet both remember: which pods have failed, and how they are getting on.
type Upkeep struct {
	// Failures are by index.
	Failures map[int]*Failure `json:"failures,omitempty"`

	// The rest is not stored, so that the time for which the machine was down never counts as a stall.
	goal    goal
	reached bool
	// best is the highest score since the goal was set or last met, and bestAt its time.
	best   int
	bestAt time.Time
}

// A goal is what was asked for. A new one starts the wait for progress again.
type goal struct {
	revision                   string
	start, replicas, partition int
}

// Failure is the run of pods of one index and revision that have ended by themselves.
type Failure struct {
	Revision string    `json:"revision"`
	Count    int       `json:"count"`
	RetryAt  time.Time `json:"retryAt"`
	// Cause says how the last one ended, until a successor does better. InSetup is set if it could not be made.
	Cause   string `json:"cause,omitempty"`
	InSetup bool   `json:"inSetup,omitempty"`
}

// Failed takes note of a pod that has ended by itself, and returns its record. It is replaced as its
// containers are restarted: at once, and then after a growing delay.
func (u *Upkeep) Failed(pod Pod, backoff *manifest.Backoff, now time.Time) *Failure {
	f := &Failure{Revision: pod.Revision, Count: 1, RetryAt: now}
	last := u.Failures[pod.Index]
	if last != nil && last.Revision == pod.Revision && now.Sub(pod.Created) <= backoff.ResetSeconds.Duration() {
		f.Count += last.Count
		f.RetryAt = now.Add(doubled(backoff.InitialSeconds.Duration(), backoff.MaxSeconds.Duration(), last.Count))
	}
	if u.Failures == nil {
		u.Failures = map[int]*Failure{}
	}
	u.Failures[pod.Index] = f
	return f
}

// start adds a pod to the plan, or a wake-up for the end of its back-off.
func (u *Upkeep) start(plan *Plan, revision string, index int, now time.Time) {
	if f := u.Failures[index]; f != nil && f.RetryAt.After(now) {
		plan.wake(f.RetryAt)
		return
	}
	plan.Start = append(plan.Start, Start{Revision: revision, Index: index})
}

// track notes how near the workload is to its goal, by a score that rises as it gets there.
func (u *Upkeep) track(plan *Plan, g goal, score int, met bool, now time.Time) {
	if g != u.goal {
		u.goal, u.reached, u.bestAt = g, false, time.Time{}
	}
	if met {
		u.reached, u.bestAt = true, time.Time{}
		return
	}
	if u.bestAt.IsZero() || score > u.best {
		u.best, u.bestAt = score, now
	}
	if !u.IsStalled(now) {
		plan.wake(u.bestAt.Add(StallAfter))
	}
}

// HasReachedGoal reports whether the workload has at some time been all that is now asked of it.
func (u *Upkeep) HasReachedGoal() bool { return u.reached }

// IsStalled reports whether the workload has come no nearer to its goal for StallAfter.
func (u *Upkeep) IsStalled(now time.Time) bool {
	return !u.bestAt.IsZero() && now.Sub(u.bestAt) >= StallAfter
}

// hasServed reports whether a pod that is not stopping has been ready for that long.
func hasServed(pod Pod, least time.Duration, now time.Time) bool {
	return pod.Ready && !pod.Stopping && !pod.ReadySince.Add(least).After(now)
}

// provingTime is how long a new pod must be ready before an old one is stopped on the strength of it.
func provingTime(pod Pod, minReady time.Duration) time.Duration {
	if pod.Unprobed {
		return max(minReady, probation)
	}
	return minReady
}

// wakeWhenServed asks for a step when each ready pod becomes available, and when it has proved itself.
func (p *Plan) wakeWhenServed(pods []Pod, minReady time.Duration, now time.Time) {
	for _, pod := range pods {
		for _, wait := range []time.Duration{minReady, provingTime(pod, minReady)} {
			if at := pod.ReadySince.Add(wait); pod.Ready && at.After(now) {
				p.wake(at)
			}
		}
	}
}
