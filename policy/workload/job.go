package workload

import (
	"fmt"
	"slices"
	"time"

	"podinit/manifest"
)

// firstJobDelay is the wait after one failed pod.
const firstJobDelay = 10 * time.Second

// The reasons for which a Job ends.
const (
	ReasonCompleted        = "CompletionsReached"
	reasonFailurePolicy    = "PodFailurePolicy"
	ReasonBackoffLimit     = "BackoffLimitExceeded"
	ReasonDeadline         = "DeadlineExceeded"
	reasonFailedIndexes    = "FailedIndexes"
	reasonMaxFailedIndexes = "MaxFailedIndexesExceeded"
)

const (
	messageBackoffLimit = "Job has reached the specified backoff limit"
	messageDeadline     = "Job was active longer than specified deadline"
)

// Job is what is remembered of a Job.
type Job struct {
	// Started is zero while the Job is suspended.
	Started       time.Time `json:"started,omitzero"`
	Succeeded     int       `json:"succeeded,omitempty"`
	Failed        int       `json:"failed,omitempty"`
	Completed     Indexes   `json:"completed,omitempty"`
	FailedIndexes Indexes   `json:"failedIndexes,omitempty"`
	// Retries are by index under backoffLimitPerIndex, and else all under NoIndex.
	Retries map[int]Retry `json:"retries,omitempty"`
	// Counted names the live pods that count as failed already.
	Counted []string `json:"counted,omitempty"`

	// Reason is set once the outcome is certain, and Finished once no pod is left.
	Reason     string     `json:"reason,omitempty"`
	Message    string     `json:"message,omitempty"`
	Finished   time.Time  `json:"finished,omitzero"`
	Conditions Conditions `json:"conditions,omitempty"`
}

// Retry is a run of failures.
type Retry struct {
	// Ignored ones only add to the delay.
	Failures int       `json:"failures,omitempty"`
	Ignored  int       `json:"ignored,omitempty"`
	At       time.Time `json:"at"`
}

// Outcome is how a pod ended.
type Outcome struct {
	Succeeded bool
	// Stopped is set if it was told to stop before it had ended by itself.
	Stopped bool
	// Reason is that of the pod's status.
	Reason string
	// Exits are those of its containers that have one, init containers first.
	Exits []Exit
	// Conditions gives the status of each type.
	Conditions map[string]string
}

// Exit is a container's last.
type Exit struct {
	Container string
	Code      int
}

// Ended counts a pod that has ended, and reports whether that was as a failure of its own.
func (j *Job) Ended(spec *manifest.JobSpec, pod Pod, outcome Outcome, now time.Time) (failed bool) {
	if !pod.Dismissed {
		j.noteSpentAllowance(outcome, now)
	}
	switch i := slices.Index(j.Counted, pod.Name); {
	case i >= 0:
		j.Counted = slices.Delete(j.Counted, i, i+1)
		return !pod.Dismissed
	case pod.Dismissed && outcome.Stopped:
		return false
	case !outcome.Succeeded || outcome.Stopped && spec.PodReplacementPolicy == manifest.WhenTerminating:
		return j.fail(spec, pod, outcome, now)
	case pod.Index == NoIndex:
		j.Succeeded++
	case j.FailedIndexes.skip(pod.Index) == pod.Index:
		j.Completed.Add(pod.Index)
		j.Succeeded = j.Completed.Len()
	}
	delete(j.Retries, retryKey(spec, pod.Index))
	return false
}

func retryKey(spec *manifest.JobSpec, index int) int {
	if spec.BackoffLimitPerIndex == nil {
		return NoIndex
	}
	return index
}

// fail counts a failed pod under the Job's failure policy, and sets the delay before its replacement. It
// reports whether the failure counts against the limits.
func (j *Job) fail(spec *manifest.JobSpec, pod Pod, outcome Outcome, now time.Time) (counted bool) {
	key := retryKey(spec, pod.Index)
	retry := j.Retries[key]
	action, why := matchFailure(spec.PodFailurePolicy.Rules, pod, outcome)
	counted = action != manifest.Ignore
	if counted {
		j.Failed++
		retry.Failures++
	} else {
		retry.Ignored++
	}
	if action == manifest.FailJob {
		j.decide(reasonFailurePolicy, why, now)
	}
	if limit := spec.BackoffLimitPerIndex; limit != nil && (action == manifest.FailIndex || retry.Failures > *limit) {
		delete(j.Retries, key)
		if j.Completed.skip(pod.Index) == pod.Index {
			j.FailedIndexes.Add(pod.Index)
		}
		return counted
	}
	retry.At = now.Add(doubled(firstJobDelay, spec.MaxBackoff.Duration(), retry.Failures+retry.Ignored))
	if j.Retries == nil {
		j.Retries = map[int]Retry{}
	}
	j.Retries[key] = retry
	return counted
}

// matchFailure returns the action of the first rule that the pod's outcome matches, and Kubernetes'
// message for it.
func matchFailure(rules []manifest.FailureRule, pod Pod, outcome Outcome) (action manifest.FailureAction, why string) {
	for i, rule := range rules {
		matching := fmt.Sprintf("matching %s rule at index %d", rule.Action, i)
		for _, exit := range outcome.Exits {
			if matchesExit(&rule, exit) {
				const format = "Container %s for pod %s failed with exit code %d %s"
				return rule.Action, fmt.Sprintf(format, exit.Container, pod.Name, exit.Code, matching)
			}
		}
		for _, pattern := range rule.OnPodConditions {
			if outcome.Conditions[pattern.Type] == string(pattern.Status) {
				return rule.Action, fmt.Sprintf("Pod %s has condition %s %s", pod.Name, pattern.Type, matching)
			}
		}
	}
	return manifest.Count, ""
}

func matchesExit(rule *manifest.FailureRule, exit Exit) bool {
	on := rule.OnExitCodes
	if on == nil || exit.Code == 0 || on.ContainerName != "" && on.ContainerName != exit.Container {
		return false
	}
	return slices.Contains(on.Values, exit.Code) == (on.Operator == manifest.In)
}

// decide settles the Job's outcome, unless an earlier reason has.
func (j *Job) decide(reason, message string, now time.Time) {
	if j.Reason != "" {
		return
	}
	kind := "FailureTarget"
	j.Reason, j.Message = reason, message
	if reason == ReasonCompleted {
		kind = "SuccessCriteriaMet"
	}
	j.Conditions.set(kind, "True", reason, message, now)
}

// Step says what to do next.
func (j *Job) Step(spec *manifest.JobSpec, revision string, pods []Pod, now time.Time) (plan Plan) {
	var active []Pod
	for _, pod := range pods {
		if !pod.Stopping {
			active = append(active, pod)
			continue
		}
		failsAtOnce := spec.PodReplacementPolicy == manifest.WhenTerminating && !pod.Dismissed
		if failsAtOnce && !slices.Contains(j.Counted, pod.Name) {
			j.fail(spec, pod, Outcome{}, now)
			j.Counted = append(j.Counted, pod.Name)
		}
	}
	j.noteSuspension(spec, now)
	j.judge(spec, active, now)
	if j.Reason != "" {
		j.windUp(&plan, active, len(pods), now)
		return plan
	}
	if limit := spec.ActiveDeadlineSeconds; limit != nil && !spec.Suspend {
		plan.wake(j.Started.Add(limit.Duration()))
	}
	wanted := spec.Parallelism
	switch {
	case spec.Suspend:
		wanted = 0
	case spec.Completions != nil:
		wanted = min(wanted, *spec.Completions-j.Succeeded-j.FailedIndexes.Len())
	case j.Succeeded > 0:
		wanted = min(wanted, len(active))
	}
	plan.dismiss(active, len(active)-wanted)
	placed := active
	for _, pod := range pods {
		if pod.Stopping && (pod.Exclusive || spec.PodReplacementPolicy == manifest.WhenFailed) {
			placed = append(placed, pod)
		}
	}
	j.fill(&plan, spec, revision, placed, wanted-len(placed), now)
	return plan
}

// noteSuspension starts the Job's clock, or resets it while the Job is suspended.
func (j *Job) noteSuspension(spec *manifest.JobSpec, now time.Time) {
	switch {
	case j.Reason != "":
	case spec.Suspend:
		j.Started = time.Time{}
		j.Conditions.set("Suspended", "True", "JobSuspended", "Job suspended", now)
	case j.Started.IsZero():
		j.Started = now
		if j.Conditions.Find("Suspended").Type != "" {
			j.Conditions.set("Suspended", "False", "JobResumed", "Job resumed", now)
		}
	}
}

// judge settles the Job's outcome if it has met its completions or passed a limit.
func (j *Job) judge(spec *manifest.JobSpec, active []Pod, now time.Time) {
	restarts, failedIndexes := 0, j.FailedIndexes.Len()
	for _, pod := range active {
		restarts += pod.Restarts
	}
	isComplete := j.Succeeded > 0 && len(active) == 0
	if spec.Completions != nil {
		isComplete = j.Succeeded >= *spec.Completions
	}
	switch deadline := spec.ActiveDeadlineSeconds; {
	case j.Failed > spec.BackoffLimit || spec.CountsRestarts && restarts >= restartLimit(spec):
		j.decide(ReasonBackoffLimit, messageBackoffLimit, now)
	// Ahead of the deadline, since a controller may hear of the last success only after it.
	case isComplete:
		j.decide(ReasonCompleted, "Reached expected number of succeeded pods", now)
	case deadline != nil && !spec.Suspend && now.Sub(j.Started) >= deadline.Duration():
		j.decide(ReasonDeadline, messageDeadline, now)
	case spec.MaxFailedIndexes != nil && failedIndexes > *spec.MaxFailedIndexes:
		j.decide(reasonMaxFailedIndexes, "Job has exceeded the specified maximal number of failed indexes", now)
	case failedIndexes > 0 && failedIndexes+j.Succeeded >= *spec.Completions:
		j.decide(reasonFailedIndexes, "Job has failed indexes", now)
	}
}

// windUp stops the pods of a Job whose outcome is certain. Those of one that failed count as failed.
func (j *Job) windUp(plan *Plan, active []Pod, live int, now time.Time) {
	plan.dismiss(active, len(active))
	kind := "Complete"
	if j.Reason != ReasonCompleted {
		kind = "Failed"
		j.Failed += len(active)
		j.Counted = append(j.Counted, plan.Stop...)
	}
	if live == 0 && j.Finished.IsZero() {
		j.Finished = now
		j.Conditions.set(kind, "True", j.Reason, j.Message, now)
	}
}

// fill starts up to count pods, for the lowest indexes that need one. An index that
// waits out its delay keeps its place, which bounds the Retries.
func (j *Job) fill(plan *Plan, spec *manifest.JobSpec, revision string, placed []Pod, count int, now time.Time) {
	var taken Indexes
	for _, pod := range placed {
		taken.Add(pod.Index)
	}
	for index := NoIndex; count > 0; count-- {
		if spec.CompletionMode == manifest.Indexed {
			for last := index; ; last = index - 1 {
				index = taken.skip(j.FailedIndexes.skip(j.Completed.skip(last + 1)))
				if index == last+1 {
					break
				}
			}
			if index >= *spec.Completions {
				return
			}
		}
		if retry := j.Retries[retryKey(spec, index)]; retry.At.After(now) {
			plan.wake(retry.At)
		} else {
			plan.Start = append(plan.Start, Start{revision, index, retry.Failures})
		}
	}
}

// JobStatus is a Job's status, with the fields that Kubernetes gives it.
type JobStatus struct {
	Conditions       Conditions `json:"conditions,omitempty"`
	StartTime        time.Time  `json:"startTime,omitzero"`
	CompletionTime   time.Time  `json:"completionTime,omitzero"`
	Active           int        `json:"active"`
	Ready            int        `json:"ready"`
	Terminating      int        `json:"terminating"`
	Succeeded        int        `json:"succeeded"`
	Failed           int        `json:"failed"`
	CompletedIndexes string     `json:"completedIndexes,omitempty"`
	FailedIndexes    *string    `json:"failedIndexes,omitempty"`
}

// Status describes the Job with those pods.
func (j *Job) Status(spec *manifest.JobSpec, pods []Pod) JobStatus {
	status := JobStatus{
		Conditions:       slices.Clone(j.Conditions),
		StartTime:        stamp(j.Started),
		Succeeded:        j.Succeeded,
		Failed:           j.Failed,
		CompletedIndexes: j.Completed.String(),
	}
	if j.Reason == ReasonCompleted {
		status.CompletionTime = stamp(j.Finished)
	}
	if spec.BackoffLimitPerIndex != nil {
		status.FailedIndexes = new(j.FailedIndexes.String())
	}
	for _, pod := range pods {
		status.Terminating += count(pod.Stopping)
		status.Active += count(!pod.Stopping)
		status.Ready += count(pod.Ready && !pod.Stopping)
	}
	return status
}
