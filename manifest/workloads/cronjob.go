package workloads

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	// A timeZone must mean the same on a machine that has no zone files.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"

	"podinit/internal/document"
	"podinit/manifest"
)

// readCronJob reads a CronJob, and gives the pod the labels of its Job.
func (r *reader) readCronJob() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	spec := &manifest.CronJobSpec{SuccessfulJobsHistoryLimit: 3, FailedJobsHistoryLimit: 1}
	r.w.CronJob = spec
	r.Decode(at, spec)
	spec.ConcurrencyPolicy = cmp.Or(spec.ConcurrencyPolicy, manifest.AllowConcurrent)
	r.checkSchedule(at, spec)

	template := at.Field("jobTemplate")
	job := template.Field("spec")
	if template.Written() && !r.IsMap(template) {
		return
	}
	if !job.Written() {
		r.Errorf(job, "is required, with the pods' `template`")
	}
	if !r.IsMap(job) {
		return
	}
	if selector := job.Take("selector"); selector.Written() {
		r.Errorf(selector, "cannot be used in a CronJob, whose Jobs each have their own pods")
	}
	r.readJobSpec(job, cmp.Or(r.instance.Job, r.w.Name))
	spec.Job, r.w.Job = r.w.Job, nil
	if r.pods == nil || r.opts.Stored || spec.ConcurrencyPolicy != manifest.AllowConcurrent {
		return
	}
	if claim := r.pods.Result.SinglePodClaim(); claim != "" {
		r.Errorf(at.Field("concurrencyPolicy"),
			"must be Forbid or Replace, since the claim %s is ReadWriteOncePod; the default is Allow", claim)
	}
}

// checkSchedule checks a CronJob's schedule and time zone.
func (r *reader) checkSchedule(at document.Place, spec *manifest.CronJobSpec) {
	zone, err := loadZone(spec.TimeZone)
	if err != nil {
		r.Errorf(at.Field("timeZone"), "%v", err)
		zone = time.UTC
	}
	if r.Doubtful(at, "schedule") {
		return
	}
	// Any five years hold every date that there is, and the library looks no further.
	start := time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	switch schedule, err := parseSchedule(spec.Schedule, zone); {
	case err != nil:
		r.Errorf(at.Field("schedule"), "%v", err)
	case schedule.Next(start).IsZero():
		r.Warnf(at.Field("schedule"), "names no date that exists, so only `podinit start` runs a Job")
	}
}

// Schedule returns the times at which a CronJob runs.
func Schedule(spec *manifest.CronJobSpec) (manifest.Schedule, error) {
	zone, err := loadZone(spec.TimeZone)
	if err != nil {
		return manifest.Schedule{}, err
	}
	return parseSchedule(spec.Schedule, zone)
}

// loadZone returns the zone of that name, or for none the machine's.
func loadZone(name string) (*time.Location, error) {
	if name == "" {
		return time.Local, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || strings.EqualFold(name, "Local") {
		return nil, fmt.Errorf("%q is not the name of a time zone, such as Europe/Berlin or Etc/UTC", name)
	}
	return zone, nil
}

// parseSchedule reads a cron line with the library and the options that Kubernetes uses.
func parseSchedule(line string, zone *time.Location) (manifest.Schedule, error) {
	switch {
	case line == "":
		return manifest.Schedule{}, errors.New(`is required: a cron line, such as "30 2 * * *"`)
	case strings.Contains(line, "TZ"):
		return manifest.Schedule{}, errors.New("cannot name a time zone; use `timeZone`")
	}
	parsed, err := cron.ParseStandard(line)
	if err != nil {
		return manifest.Schedule{}, fmt.Errorf("%q is not a cron line: %w", line, err)
	}
	// The library reads a line that names no zone in that of the time it is given.
	next := func(after time.Time) time.Time { return parsed.Next(after.In(zone)) }
	every, _ := parsed.(cron.ConstantDelaySchedule)
	return manifest.Schedule{Next: next, Every: every.Delay, Zone: zone}, nil
}
