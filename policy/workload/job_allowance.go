package workload

import (
	"time"

	"podinit/manifest"
	"podinit/policy"
)

// Allowance is what is left to one pod of its Job's limits.
type Allowance struct {
	// Restarts is the most that the pod may have in all, or Unlimited.
	Restarts int
	// Deadline is zero if the Job has none.
	Deadline time.Time
}

// Unlimited is the restarts of a pod whose Job does not count them.
const Unlimited = -1

// Allowances returns the allowance of each of the pods, in order.
func (j *Job) Allowances(spec *manifest.JobSpec, pods []Pod) []Allowance {
	common := Allowance{Restarts: Unlimited}
	if limit := spec.ActiveDeadlineSeconds; limit != nil && !j.Started.IsZero() {
		common.Deadline = j.Started.Add(limit.Duration())
	}
	left := restartLimit(spec)
	for _, pod := range pods {
		if !pod.Stopping {
			left -= pod.Restarts
		}
	}
	allowances := make([]Allowance, len(pods))
	for i, pod := range pods {
		allowances[i] = common
		if spec.CountsRestarts {
			allowances[i].Restarts = pod.Restarts + max(left, 0)
		}
	}
	return allowances
}

// At returns the allowance as a pod that gets it now should read it.
func (a Allowance) At(now time.Time) manifest.Allowance {
	var left manifest.Allowance
	if a.Restarts != Unlimited {
		left.Restarts = &a.Restarts
	}
	if !a.Deadline.IsZero() {
		left.Seconds = new(manifest.Seconds(max(a.Deadline.Sub(now), 0).Seconds()))
	}
	return left
}

// restartLimit is the number of restarts, over all active pods, at which a Job fails.
func restartLimit(spec *manifest.JobSpec) int { return max(spec.BackoffLimit, 1) }

// noteSpentAllowance fails the Job if the pod's PID 1 ended the pod for one of the Job's limits.
func (j *Job) noteSpentAllowance(outcome Outcome, now time.Time) {
	switch outcome.Reason {
	case policy.ReasonBackoffLimit:
		j.decide(ReasonBackoffLimit, messageBackoffLimit, now)
	case policy.ReasonJobDeadline:
		j.decide(ReasonDeadline, messageDeadline, now)
	}
}
