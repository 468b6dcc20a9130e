package controller

import (
	"cmp"
	"fmt"
	"time"

	"podinit/manifest"
	"podinit/policy"
	"podinit/policy/workload"
)

func (k *job) describe(r *Report, now time.Time) {
	k.state.describe(r, k.c.desired.Workload.Job, k.c.observed())
	r.Details = k.state.details(k.c, now)
}

// describe fills in a Job's report, but for the details.
func (s *jobState) describe(r *Report, spec *manifest.JobSpec, pods []workload.Pod) {
	status := s.Status(spec, pods)
	r.Spec = asJSON(map[string]*int{"parallelism": &spec.Parallelism, "completions": spec.Completions})
	r.Status = asJSON(status)
	r.Ready, r.Wanted = status.Succeeded, *cmp.Or(spec.Completions, new(1))
	r.Settled = status.Ready > 0 || s.Reason == workload.ReasonCompleted
	r.Summary = fmt.Sprintf("%d of %d succeeded, %d failed", status.Succeeded, r.Wanted, status.Failed)
	if spec.Completions == nil {
		r.Summary = fmt.Sprintf("%d succeeded, %d failed", status.Succeeded, status.Failed)
	}
	if status.Active > 0 {
		r.Summary += fmt.Sprintf(", %d active", status.Active)
	}
	code := cmp.Or(s.Code, 1)
	r.Phase = "Failed"
	switch {
	case s.Reason == workload.ReasonCompleted:
		r.Phase, code = "Complete", 0
	case s.Reason != "":
		r.Summary = fmt.Sprintf("%s (%s); %s", s.Message, s.Reason, r.Summary)
		if s.Reason == workload.ReasonDeadline {
			code = policy.CodeDeadline
		}
	case spec.Suspend:
		r.Phase = "Suspended"
	default:
		r.Phase = "Running"
	}
	if !s.Finished.IsZero() {
		r.ExitCode = &code
	}
}

// details returns a line for each way in which pods have failed, and for the wait before the next.
func (s *jobState) details(c *controller, now time.Time) (lines []string) {
	if failed := s.FailedIndexes; len(failed) > 0 {
		lines = append(lines, "failed indexes: "+failed.String())
	}
	for _, row := range s.Failures {
		who := "pod " + row.Last
		switch {
		case row.Indexes.Len() == 1:
			who = "index " + row.Indexes.String()
		case row.Indexes.Len() > 1:
			who = "indexes " + oneLine(row.Indexes.String())
		case row.Pods > 1:
			who = fmt.Sprintf("%d pods, the last %s", row.Pods, row.Last)
		}
		lines = append(lines, who+": "+row.Text)
	}
	if s.Elided {
		lines = append(lines, "earlier failures are in `podinit events "+c.name+"`")
	}
	if at := s.Retries[noIndex].At; at.After(now) && s.Reason == "" && !c.stopping() {
		lines = append(lines, "the next pod waits until "+at.Format(time.TimeOnly))
	}
	return lines
}

// describeStop keeps the counts. A stop leaves a Job unfinished, so its exit code is that of the signal.
func (k *job) describeStop(r *Report, cause *stopCause) int {
	r.Summary = cause.Text + "; " + r.Summary
	return 128 + cause.Signal
}
