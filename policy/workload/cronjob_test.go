package workload

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
)

var cronEpoch = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)

// atSeconds is a schedule with those seconds of each minute.
func atSeconds(seconds []int) manifest.Schedule {
	return manifest.Schedule{Next: func(after time.Time) time.Time {
		at := after.Truncate(time.Second).Add(time.Second)
		for !slices.Contains(seconds, at.Second()) {
			at = at.Add(time.Second)
		}
		return at
	}}
}

func every(period time.Duration) manifest.Schedule {
	return manifest.Schedule{Every: period, Next: func(after time.Time) time.Time { return after.Add(period) }}
}

func drawSchedule(t *rapid.T) manifest.Schedule {
	if rapid.Bool().Draw(t, "every") {
		return every(time.Duration(rapid.IntRange(1, 40).Draw(t, "period")) * time.Second)
	}
	return atSeconds(rapid.SliceOfN(rapid.IntRange(0, 59), 1, 4).Draw(t, "seconds"))
}

// walk finds the last time in (after, now] one time after another.
func walk(schedule manifest.Schedule, after, now time.Time) (last time.Time) {
	for at := schedule.Next(after); !at.After(now); at = schedule.Next(at) {
		last = at
	}
	return last
}

// A cronHistory is a CronJob under random events, with a model of what it should have done.
type cronHistory struct {
	spec     manifest.CronJobSpec
	schedule manifest.Schedule
	state    CronJob
	runs     []Run
	now      time.Time
	// after is the last run's time, or the first step's.
	after time.Time
}

func (h *cronHistory) count(matches func(*Job) bool) (n int) {
	for _, run := range h.runs {
		n += count(matches(run.Job))
	}
	return n
}

func (h *cronHistory) active() int { return h.count(func(j *Job) bool { return j.Finished.IsZero() }) }

// step steps the CronJob, carries out its plan, and holds it to the model.
func (h *cronHistory) step(t *rapid.T) {
	want := walk(h.schedule, h.after, h.now)
	deadline := h.spec.StartingDeadlineSeconds
	isLate := deadline != nil && stamp(h.now).Sub(want) > deadline.Duration()
	if h.spec.Suspend || isLate || h.spec.ConcurrencyPolicy == manifest.ForbidConcurrent && h.active() > 0 {
		want = time.Time{}
	}
	plan := h.state.Step(&h.spec, h.schedule, h.runs, h.now)
	if !plan.Start.Equal(want) {
		t.Fatalf("at %v it starts the run of %v, want %v", h.now, plan.Start, want)
	}
	if !h.spec.Suspend && !plan.Next.After(h.now) {
		t.Fatalf("at %v the next time is %v", h.now, plan.Next)
	}
	h.runs = slices.DeleteFunc(h.runs, func(run Run) bool {
		if slices.Contains(plan.Expire, run.Name) && run.Job.Finished.IsZero() {
			t.Fatalf("the active Job %s has expired", run.Name)
		}
		return slices.Contains(plan.Expire, run.Name) || slices.Contains(plan.Replace, run.Name)
	})
	if !want.IsZero() {
		h.after, h.runs = want, append(h.runs, Run{want.String(), &Job{}})
	}
	if h.spec.ConcurrencyPolicy != manifest.AllowConcurrent && h.active() > 1 {
		t.Fatalf("%d Jobs are active under %s", h.active(), h.spec.ConcurrencyPolicy)
	}
	if h.count(func(j *Job) bool { return j.Reason == ReasonCompleted }) > h.spec.SuccessfulJobsHistoryLimit ||
		h.count(func(j *Job) bool { return j.Reason == ReasonDeadline }) > h.spec.FailedJobsHistoryLimit {
		t.Fatalf("the history is past its limits: %v", h.runs)
	}
	again := h.state.Step(&h.spec, h.schedule, h.runs, h.now)
	if !again.Start.IsZero() || !again.Missed.IsZero() || !again.Held.IsZero() || again.Expire != nil {
		t.Fatalf("a second step at %v still has work: %+v", h.now, again)
	}
}

func TestCronJobRunsTheLatestTimeOnceWhateverTheClockDoes(t *testing.T) {
	policies := []manifest.ConcurrencyPolicy{
		manifest.AllowConcurrent, manifest.ForbidConcurrent, manifest.ReplaceConcurrent,
	}
	seeded(t, func(t *rapid.T) {
		h := &cronHistory{schedule: drawSchedule(t), now: cronEpoch, after: cronEpoch, spec: manifest.CronJobSpec{
			Schedule:                   "drawn",
			ConcurrencyPolicy:          rapid.SampledFrom(policies).Draw(t, "policy"),
			SuccessfulJobsHistoryLimit: rapid.IntRange(0, 3).Draw(t, "successes"),
			FailedJobsHistoryLimit:     rapid.IntRange(0, 3).Draw(t, "failures"),
		}}
		if deadline := rapid.IntRange(-20, 20).Draw(t, "deadline"); deadline >= 0 {
			h.spec.StartingDeadlineSeconds = new(manifest.Seconds(deadline))
		}
		h.step(t)
		for range 25 {
			h.happen(t)
			h.step(t)
		}
	})
}

// happen has the clock move, a Job finish, the suspension change, or a new controller read the stored state.
func (h *cronHistory) happen(t *rapid.T) {
	switch rapid.IntRange(0, 6).Draw(t, "event") {
	case 0:
		h.spec.Suspend = !h.spec.Suspend
	case 1:
		text, _ := json.Marshal(h.state)
		h.state = CronJob{}
		if err := json.Unmarshal(text, &h.state); err != nil {
			t.Fatal(err)
		}
	case 2, 3:
		if i := slices.IndexFunc(h.runs, func(run Run) bool { return run.Job.Finished.IsZero() }); i >= 0 {
			reason := rapid.SampledFrom([]string{ReasonCompleted, ReasonDeadline}).Draw(t, "reason")
			*h.runs[i].Job = Job{Finished: h.now, Reason: reason}
		}
	default:
		h.now = h.now.Add(time.Duration(rapid.IntRange(-400, 1500).Draw(t, "tenths")) * time.Second / 10)
	}
}

func TestALongOutageCostsFewLookUps(t *testing.T) {
	calls, schedule := 0, atSeconds([]int{7})
	counted := manifest.Schedule{Next: func(after time.Time) time.Time {
		calls++
		return schedule.Next(after)
	}}
	now := cronEpoch.AddDate(50, 0, 0)
	if got := latestTime(counted, cronEpoch, now); !got.Equal(now.Add(-53*time.Second)) || calls > 40 {
		t.Errorf("the latest time is %v, after %d calls", got, calls)
	}
}

func TestAChangedScheduleMakesUpNothing(t *testing.T) {
	var state CronJob
	state.Step(&manifest.CronJobSpec{Schedule: "yearly"}, every(365*24*time.Hour), nil, cronEpoch)
	now := cronEpoch.Add(time.Hour)
	plan := state.Step(&manifest.CronJobSpec{Schedule: "often"}, atSeconds([]int{30}), nil, now)
	if !plan.Start.IsZero() || !plan.Next.Equal(now.Add(30*time.Second)) {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestTheHistoryKeepsTheNewestOfEachOutcome(t *testing.T) {
	var runs []Run
	for i, reason := range []string{ReasonCompleted, ReasonDeadline, ReasonCompleted, ReasonDeadline, ReasonCompleted} {
		finished := cronEpoch.Add(time.Duration(i) * time.Minute)
		runs = append(runs, Run{strconv.Itoa(i), &Job{Reason: reason, Finished: finished}})
	}
	var state CronJob
	expired := state.review(&manifest.CronJobSpec{SuccessfulJobsHistoryLimit: 2, FailedJobsHistoryLimit: 1}, runs)
	if !slices.Equal(expired, []string{"1", "0"}) || !state.LastSuccess.Equal(runs[4].Job.Finished) {
		t.Errorf("%q have expired, and the last success is at %v", expired, state.LastSuccess)
	}
}

func TestActiveJobsAreBounded(t *testing.T) {
	spec := &manifest.CronJobSpec{ConcurrencyPolicy: manifest.AllowConcurrent}
	runs := slices.Repeat([]Run{{Job: &Job{}}}, MaxActiveJobs)
	_, belowLimit := Admit(spec, runs[1:])
	_, atLimit := Admit(spec, runs)
	if !belowLimit || atLimit {
		t.Errorf("admitted below the limit: %v, and at it: %v", belowLimit, atLimit)
	}
}
