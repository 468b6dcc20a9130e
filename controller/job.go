package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"podinit/internal/api"
	"podinit/policy"
	"podinit/policy/workload"
)

// maxFailureRows bounds the different messages that a Job remembers.
const maxFailureRows = 20

type job struct {
	rotation
	state struct {
		workload.Job
		// Failures are oldest first. Code is the exit code of the last.
		Failures []failureRow `json:"failures,omitempty"`
		Code     int          `json:"code,omitempty"`
		// Elided: there were more than the rows hold.
		Elided bool `json:"elided,omitempty"`
	}
}

// A failureRow is the pods that failed in one way, or the indexes whose last pod did.
type failureRow struct {
	Text    string           `json:"text"`
	Indexes workload.Indexes `json:"indexes,omitempty"`
	Pods    int              `json:"pods"`
	Last    string           `json:"last"`
}

func (k *job) reconcile(now time.Time) time.Time {
	plan := k.state.Step(k.c.desired.Workload.Job, k.c.current().Hash, k.c.observed(), now)
	k.follow(plan)
	for i, allowance := range k.state.Allowances(k.c.desired.Workload.Job, k.c.observed()) {
		k.c.live[i].allow(allowance)
	}
	return plan.WakeAt
}

func outcomeOf(end *api.Pod) workload.Outcome {
	s := &end.Status
	outcome := workload.Outcome{
		Succeeded:  *s.ExitCode == 0,
		Stopped:    s.Reason == policy.ReasonStopped,
		Conditions: map[string]string{},
	}
	outcome.Reason = s.Reason
	for _, app := range s.Apps("") {
		// How a sidecar takes its stop is no part of the pod's result.
		if exit := app.LastExit(); exit != nil && app.Role != "sidecar" {
			outcome.Exits = append(outcome.Exits, workload.Exit{Container: app.Name, Code: exit.ExitCode})
		}
	}
	for _, condition := range s.Conditions {
		outcome.Conditions[condition.Type] = condition.Status
	}
	if outcome.Stopped || s.Reason == reasonLost {
		outcome.Conditions["DisruptionTarget"] = "True"
	}
	return outcome
}

func (k *job) ended(p *pod, end *api.Pod, now time.Time) {
	k.drain(p)
	if end != nil {
		k.count(p, end, now)
	}
	if k.c.stopping() && k.state.Reason != "" {
		// The outcome was certain before the stop, and stands.
		k.reconcile(now)
	}
}

func (k *job) count(p *pod, end *api.Pod, now time.Time) {
	outcome, decided := outcomeOf(end), k.state.Reason != ""
	failed := k.state.Ended(k.c.desired.Workload.Job, p.Pod, outcome, now)
	if failed || outcome.Succeeded && !outcome.Stopped {
		k.forget(p.Index)
	}
	code, text := *end.Status.ExitCode, failureText(end)
	// A pod that was stopped for its restarts is what the Job failed of.
	forRestarts := outcome.Reason == policy.ReasonBackoffLimit ||
		!failed && k.state.Reason == workload.ReasonBackoffLimit
	if app := crashingApp(end); app != nil && forRestarts {
		exit := app.LastState.Terminated
		failed, decided, code = true, k.state.Code != 0, exit.ExitCode
		text = fmt.Sprintf("%s exit %d, restarted %d times", app.Name, code, app.RestartCount)
		if exit.Message != "" {
			text += ": " + oneLine(exit.Message)
		}
	}
	if !failed {
		return
	}
	if !decided {
		k.state.Code = code
	}
	k.remember(p, text)
}

func crashingApp(end *api.Pod) *api.App {
	for _, app := range end.Status.Apps("") {
		if app.RestartCount > 0 && app.LastState.Terminated != nil {
			return &app
		}
	}
	return nil
}

func (k *job) forget(index int) {
	if index == noIndex {
		return
	}
	for i := range k.state.Failures {
		k.state.Failures[i].Indexes.Remove(index)
	}
	k.state.Failures = slices.DeleteFunc(k.state.Failures, func(row failureRow) bool { return len(row.Indexes) == 0 })
}

func (k *job) remember(p *pod, text string) {
	rows := &k.state.Failures
	i := slices.IndexFunc(*rows, func(row failureRow) bool { return row.Text == text })
	if i < 0 {
		if len(*rows) == maxFailureRows {
			*rows, k.state.Elided = slices.Delete(*rows, 0, 1), true
		}
		i, *rows = len(*rows), append(*rows, failureRow{Text: text})
	}
	row := &(*rows)[i]
	row.Pods, row.Last = row.Pods+1, p.Name
	if p.Index != noIndex {
		row.Indexes.Add(p.Index)
	}
}

func (k *job) save() json.RawMessage { return asJSON(k.state) }

func (k *job) describe(r *Report, now time.Time) {
	spec, state := k.c.desired.Workload.Job, &k.state
	s := state.Status(spec, k.c.observed())
	r.Spec, r.Status = asJSON(
		map[string]*int{"parallelism": &spec.Parallelism, "completions": spec.Completions},
	), asJSON(
		s,
	)
	r.Ready, r.Wanted, r.Settled = s.Succeeded, *cmp.Or(spec.Completions, new(1)), s.Ready > 0 ||
		state.Reason == workload.ReasonCompleted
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
