package manifest

import "time"

// CronJobSpec says when Jobs are made, and how many that have finished are kept.
type CronJobSpec struct {
	Schedule string `json:"schedule"`
	// TimeZone is empty for the machine's.
	TimeZone                   string            `json:"timeZone,omitempty"`
	ConcurrencyPolicy          ConcurrencyPolicy `json:"concurrencyPolicy"`
	StartingDeadlineSeconds    *Seconds          `json:"startingDeadlineSeconds,omitempty"`
	Suspend                    bool              `json:"suspend,omitempty"`
	SuccessfulJobsHistoryLimit int               `json:"successfulJobsHistoryLimit"`
	FailedJobsHistoryLimit     int               `json:"failedJobsHistoryLimit"`

	// Job is the spec of its jobTemplate.
	Job *JobSpec `json:"job" decode:"internal"`
}

// A Schedule is the times at which a CronJob runs. They are whole seconds.
type Schedule struct {
	// Next returns the first time after the given one, or zero if there is none.
	Next func(after time.Time) time.Time
	// Every is set if the times are that far apart, and count from the last run instead of by the calendar.
	Every time.Duration
	// Zone is the one in which its times are read and shown.
	Zone *time.Location
}

// ConcurrencyPolicy says what becomes of a run whose time comes while an earlier Job is active.
type ConcurrencyPolicy string

// The concurrency policies.
const (
	AllowConcurrent   ConcurrencyPolicy = "Allow"
	ForbidConcurrent  ConcurrencyPolicy = "Forbid"
	ReplaceConcurrent ConcurrencyPolicy = "Replace"
)

func (ConcurrencyPolicy) Choices() []string { return []string{"Allow", "Forbid", "Replace"} }
