package controller

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy"
	"podinit/policy/workload"
)

// maxFailureRows bounds the different messages that a Job remembers.
const maxFailureRows = 20

// job is the kind of a Job.
type job struct {
	balancers
	state jobState
}

// jobState is what is stored of a Job, whether that is a workload or belongs to a CronJob.
type jobState struct {
	workload.Job
	// Failures are oldest first. Code is the exit code of the last.
	Failures []failureRow `json:"failures,omitempty"`
	Code     int          `json:"code,omitempty"`
	// Elided is set if there were more than the rows hold.
	Elided bool `json:"elided,omitempty"`
}

// A failureRow is the pods that failed in one way, or the indexes whose last pod did.
type failureRow struct {
	Text    string           `json:"text"`
	Indexes workload.Indexes `json:"indexes,omitempty"`
	Pods    int              `json:"pods"`
	Last    string           `json:"last"`
}

// briefPod is how long a Job's pod may run unwatched. The result of one that ends sooner says all.
const briefPod = 100 * time.Millisecond

func jobTraits(spec *manifest.JobSpec) traits {
	t := traits{
		newKind:          newJob,
		runsToCompletion: true,
		isIdle:           spec.Suspend,
		historyLimit:     defaultHistory,
		recordLimit:      math.MaxInt,
	}
	if !spec.CountsRestarts {
		t.watchDelay = briefPod
	}
	return t
}

func newJob(c *controller, saved json.RawMessage) (kind, error) {
	k := &job{balancers: balancers{c: c}}
	return k, restore(saved, &k.state)
}

func (k *job) accepted() {}

func (k *job) needs(string) bool { return false }

func (k *job) reconcile(now time.Time) time.Time {
	plan := k.state.Step(k.c.desired.Workload.Job, k.c.current().Hash, k.c.observed(), now)
	k.follow(plan)
	for i, allowance := range k.state.Allowances(k.c.desired.Workload.Job, k.c.observed()) {
		k.c.live[i].allow(allowance)
	}
	return plan.WakeAt
}

// outcomeOf says how a pod ended, in the terms of a Job's failure policy.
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
		k.state.count(k.c.desired.Workload.Job, p, end, now)
	}
	if k.c.stopping() && k.state.Reason != "" {
		// The outcome was certain before the stop, and stands.
		k.reconcile(now)
	}
}

// count counts a pod that has ended, and keeps what explains a failure.
func (s *jobState) count(spec *manifest.JobSpec, p *pod, end *api.Pod, now time.Time) {
	outcome, decided := outcomeOf(end), s.Reason != ""
	failed := s.Ended(spec, p.Pod, outcome, now)
	if failed || outcome.Succeeded && !outcome.Stopped {
		s.forget(p.Index)
	}
	code, text := *end.Status.ExitCode, failureText(end)
	// A pod that was stopped for its restarts is what the Job failed of.
	forRestarts := outcome.Reason == policy.ReasonBackoffLimit ||
		!failed && s.Reason == workload.ReasonBackoffLimit
	if app := crashingApp(end); app != nil && forRestarts {
		exit := app.LastState.Terminated
		failed, decided, code = true, s.Code != 0, exit.ExitCode
		text = fmt.Sprintf("%s exit %d, restarted %d times", app.Name, code, app.RestartCount)
		if exit.Message != "" {
			text += ": " + oneLine(exit.Message)
		}
	}
	if !failed {
		return
	}
	if !decided {
		s.Code = code
	}
	s.remember(p, text)
}

// crashingApp returns the first app that has been restarted, or nil.
func crashingApp(end *api.Pod) *api.App {
	for _, app := range end.Status.Apps("") {
		if app.RestartCount > 0 && app.LastState.Terminated != nil {
			return &app
		}
	}
	return nil
}

// forget drops the failures of an index, of which only the last pod's is shown.
func (s *jobState) forget(index int) {
	if index == noIndex {
		return
	}
	for i := range s.Failures {
		s.Failures[i].Indexes.Remove(index)
	}
	s.Failures = slices.DeleteFunc(s.Failures, func(row failureRow) bool { return len(row.Indexes) == 0 })
}

// remember adds a pod to the row of the failures that have this text.
func (s *jobState) remember(p *pod, text string) {
	rows := &s.Failures
	i := slices.IndexFunc(*rows, func(row failureRow) bool { return row.Text == text })
	if i < 0 {
		if len(*rows) == maxFailureRows {
			*rows, s.Elided = slices.Delete(*rows, 0, 1), true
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
