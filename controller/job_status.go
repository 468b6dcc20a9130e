package controller

import (
	"cmp"
	"fmt"
	"time"

	"podinit/policy"
	"podinit/policy/workload"
)

func (k *job) describe(r *Report, now time.Time) {
	spec, state := k.c.desired.Workload.Job, &k.state
	s := state.Status(spec, k.c.observed())
	r.Spec = asJSON(map[string]*int{"parallelism": &spec.Parallelism, "completions": spec.Completions})
	r.Status = asJSON(s)
	r.Ready, r.Wanted = s.Succeeded, *cmp.Or(spec.Completions, new(1))
	r.Settled = s.Ready > 0 || state.Reason == workload.ReasonCompleted
	r.Summary = fmt.Sprintf("%d of %d succeeded, %d failed", s.Succeeded, r.Wanted, s.Failed)
	if spec.Completions == nil {
		r.Summary = fmt.Sprintf("%d succeeded, %d failed", s.Succeeded, s.Failed)
	}
	if s.Active > 0 {
		r.Summary += fmt.Sprintf(", %d active", s.Active)
	}
	r.Details = k.details(now)
	code := cmp.Or(state.Code, 1)
	r.Phase = "Failed"
	switch {
	case state.Reason == workload.ReasonCompleted:
		r.Phase, code = "Complete", 0
	case state.Reason != "":
		r.Summary = fmt.Sprintf("%s (%s); %s", state.Message, state.Reason, r.Summary)
		if state.Reason == workload.ReasonDeadline {
			code = policy.CodeDeadline
		}
	case spec.Suspend:
		r.Phase = "Suspended"
	default:
		r.Phase = "Running"
	}
	if !state.Finished.IsZero() {
		r.ExitCode = &code
	}
}

// details returns a line for each way in which pods have failed, and for the wait before the next.
func (k *job) details(now time.Time) (lines []string) {
	if failed := k.state.FailedIndexes; len(failed) > 0 {
		lines = append(lines, "failed indexes: "+failed.String())
	}
	for _, row := range k.state.Failures {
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
	if k.state.Elided {
		lines = append(lines, "earlier failures are in `podinit events "+k.c.name+"`")
	}
	if at := k.state.Retries[noIndex].At; at.After(now) && k.state.Reason == "" && !k.c.stopping() {
		lines = append(lines, "the next pod waits until "+at.Format(time.TimeOnly))
	}
	return lines
}

// describeStop keeps the counts. A stop leaves a Job unfinished, so its exit code is that of the signal.
func (k *job) describeStop(r *Report, cause *stopCause) int {
	r.Summary = cause.Text + "; " + r.Summary
	return 128 + cause.Signal
}
