package controller

import (
	"fmt"
	"slices"
	"time"

	"podinit/internal/report"
	"podinit/manifest"
)

// shownCronJobSpec and cronJobStatus have the fields that Kubernetes gives them.
type shownCronJobSpec struct {
	Schedule          string                     `json:"schedule"`
	TimeZone          string                     `json:"timeZone,omitempty"`
	ConcurrencyPolicy manifest.ConcurrencyPolicy `json:"concurrencyPolicy"`
	Suspend           bool                       `json:"suspend"`
}

type cronJobStatus struct {
	Active             []jobReference `json:"active,omitempty"`
	LastScheduleTime   time.Time      `json:"lastScheduleTime,omitzero"`
	LastSuccessfulTime time.Time      `json:"lastSuccessfulTime,omitzero"`
}

type jobReference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

func (k *cronJob) describe(r *Report, now time.Time) {
	spec := k.spec()
	status := cronJobStatus{LastScheduleTime: k.state.LastSchedule, LastSuccessfulTime: k.state.LastSuccess}
	isOver := k.c.stopping() && len(k.c.live) == 0
	for _, run := range k.state.Runs {
		if run.isActive() && !isOver {
			status.Active = append(status.Active, jobReference{"batch/v1", "Job", r.Metadata.Namespace, run.Name})
		}
	}
	r.Spec = asJSON(shownCronJobSpec{spec.Schedule, spec.TimeZone, spec.ConcurrencyPolicy, spec.Suspend})
	r.Status = asJSON(status)
	r.Settled, r.Wanted = true, len(k.c.live)
	for _, p := range k.c.live {
		if p.Ready {
			r.Ready++
		}
	}
	r.Phase, r.Summary = "Scheduled", fmt.Sprintf("%d active", len(status.Active))
	switch {
	case spec.Suspend:
		r.Phase = "Suspended"
	case k.next.IsZero():
		r.Summary += "; its schedule has no further time"
	default:
		r.Summary += "; the next run is at " + k.clock(k.next)
	}
	r.Details = k.details(now)
}

// details returns the times that have had no run, and then the Jobs, newest first, each with its failures.
func (k *cronJob) details(now time.Time) (lines []string) {
	if held := k.state.Held; !held.IsZero() && !k.c.stopping() {
		lines = append(lines, k.runOf(held)+" waits until an active Job has finished")
	}
	if missed := k.state.Missed; missed.After(k.state.LastSchedule) {
		lines = append(lines, k.runOf(missed)+" was missed: it is past startingDeadlineSeconds")
	}
	for _, run := range slices.Backward(k.state.Runs) {
		lines = append(lines, k.jobReport(run).Headline())
		for _, line := range run.State.details(k.c, now) {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

// jobReport describes one Job as if it were a workload.
func (k *cronJob) jobReport(run *cronRun) *Report {
	r := &Report{Object: Object{Kind: "Job"}}
	r.Metadata.Name = run.Name
	own, observed := k.podsOf(run)
	run.State.describe(r, run.Spec, observed)
	switch isCutShort := run.Replaced || k.c.stopping() && run.State.Reason == ""; {
	case isCutShort && len(own) > 0:
		r.Phase = "Stopping"
	case isCutShort:
		r.Phase = "Stopped"
	}
	return r
}

// announceEnd tells of a Job that has finished. The event outlasts the Job's place in the history.
func (k *cronJob) announceEnd(run *cronRun) {
	r := k.jobReport(run)
	kind, level := "completed", report.Info
	if *r.ExitCode != 0 {
		kind, level = "failed", report.Warning
	}
	k.c.reporter.event(event{Type: kind, ExitCode: r.ExitCode, Reason: run.State.Reason, Message: r.Headline()})
	k.c.reporter.say(level, r.Headline())
}

// clock gives a time as the schedule's zone has it.
func (k *cronJob) clock(at time.Time) string {
	return at.In(k.schedule.Zone).Format(time.DateTime + " MST")
}

func (k *cronJob) runOf(at time.Time) string { return "the run of " + k.clock(at) }

func (k *cronJob) describeStop(r *Report, cause *stopCause) int {
	return describeServiceStop(r, cause)
}
