package workload

import (
	"slices"
	"time"

	"podinit/manifest"
)

// MaxActiveJobs bounds the Jobs that a CronJob has at once, should they never end.
const MaxActiveJobs = 100

// latestTime returns the last time in (after, now], or zero. Its cost hardly grows with the number of such times.
func latestTime(s manifest.Schedule, after, now time.Time) time.Time {
	isDue := func(at time.Time) bool { return !at.IsZero() && !at.After(now) }
	if !isDue(s.Next(after)) {
		return time.Time{}
	}
	if s.Every > 0 {
		return after.Add(now.Sub(after).Truncate(s.Every))
	}
	// A time is due after low, and none after high.
	low, high := after.Unix(), now.Unix()
	for high-low > 1 {
		if middle := low + (high-low)/2; isDue(s.Next(time.Unix(middle, 0))) {
			low = middle
		} else {
			high = middle
		}
	}
	return stamp(s.Next(time.Unix(low, 0)))
}

// CronJob is what is remembered of a CronJob, apart from its Jobs. All its times are the wall clock's.
type CronJob struct {
	// Since is when the Schedule and the TimeZone came into force. No time before it is made up.
	Schedule string    `json:"schedule"`
	TimeZone string    `json:"timeZone,omitempty"`
	Since    time.Time `json:"since"`
	// LastSchedule is the time of the last scheduled run. It only grows, so no time is run twice.
	LastSchedule time.Time `json:"lastSchedule,omitzero"`
	LastSuccess  time.Time `json:"lastSuccess,omitzero"`
	// Missed is the last time that passed its deadline. Held is the one that waits for an active Job, if any.
	Missed time.Time `json:"missed,omitzero"`
	Held   time.Time `json:"held,omitzero"`
}

// A Run is one of a CronJob's Jobs.
type Run struct {
	Name string
	Job  *Job
}

// CronPlan must be carried out before the next step: first the removals, then the start.
type CronPlan struct {
	// Expire names the finished Jobs that are past the history limits, and Replace the active ones that must stop.
	Expire, Replace []string
	// Start, unless zero, is the time for which a Job is to be made.
	Start time.Time
	// Missed and Held are set in the step that first finds a time so.
	Missed, Held time.Time
	// Next, unless zero, is the next time of the schedule. Step again when the wall clock gets there.
	Next time.Time
}

// Step says what to do next. The runs are oldest first, and lack those that were replaced.
func (c *CronJob) Step(
	spec *manifest.CronJobSpec, schedule manifest.Schedule, runs []Run, now time.Time,
) (plan CronPlan) {
	// This also drops the monotonic reading, with which a comparison would not see the clock jump.
	now = stamp(now)
	if c.Schedule != spec.Schedule || c.TimeZone != spec.TimeZone {
		c.Schedule, c.TimeZone, c.Since = spec.Schedule, spec.TimeZone, now
	}
	plan.Expire = c.review(spec, runs)
	wasHeld := c.Held
	c.Held = time.Time{}
	if spec.Suspend {
		return plan
	}
	after := slices.MaxFunc([]time.Time{c.Since, c.LastSchedule}, time.Time.Compare)
	due := latestTime(schedule, after, now)
	if due.IsZero() {
		plan.Next = schedule.Next(after)
		return plan
	}
	plan.Next = schedule.Next(due)
	replace, isAdmitted := Admit(spec, runs)
	switch deadline := spec.StartingDeadlineSeconds; {
	case deadline != nil && now.Sub(due) > deadline.Duration():
		if due.After(c.Missed) {
			c.Missed, plan.Missed = due, due
		}
	case !isAdmitted:
		c.Held = due
		if !due.Equal(wasHeld) {
			plan.Held = due
		}
	default:
		c.LastSchedule, plan.Start, plan.Replace = due, due, replace
	}
	return plan
}

// Admit reports whether the concurrency policy lets a new Job start, and names those that it replaces.
func Admit(spec *manifest.CronJobSpec, runs []Run) (replace []string, isAdmitted bool) {
	var active []string
	for _, run := range runs {
		if run.Job.Finished.IsZero() {
			active = append(active, run.Name)
		}
	}
	switch spec.ConcurrencyPolicy {
	case manifest.ForbidConcurrent:
		return nil, len(active) == 0
	case manifest.ReplaceConcurrent:
		return active, true
	default:
		return nil, len(active) < MaxActiveJobs
	}
}

// review notes the last success, and names the finished Jobs that the history has no room for.
func (c *CronJob) review(spec *manifest.CronJobSpec, runs []Run) (expired []string) {
	successes, failures := spec.SuccessfulJobsHistoryLimit, spec.FailedJobsHistoryLimit
	for _, run := range slices.Backward(runs) {
		if run.Job.Finished.IsZero() {
			continue
		}
		room := &failures
		if run.Job.Reason == ReasonCompleted {
			room = &successes
			if finished := stamp(run.Job.Finished); finished.After(c.LastSuccess) {
				c.LastSuccess = finished
			}
		}
		*room--
		if *room < 0 {
			expired = append(expired, run.Name)
		}
	}
	return expired
}
