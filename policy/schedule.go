package policy

import (
	"slices"
	"time"

	"podinit/manifest"
)

// This file has the apps that do not start with the pod: those with a schedule, and dormant ones, which only a
// request starts.

// WatchClock asks for a ClockSet now, and for one each time that the clock is set. It comes at most once.
type WatchClock struct{}

// ClockSet says what the clock shows at this Instant.
type ClockSet struct{ Now time.Time }

func (WatchClock) action() {}
func (ClockSet) event()    {}

// maxAdjustment is the largest change of the clock over which each time of day still comes once, as under cron. A
// larger one corrects a clock that was wrong, so the times that it passes mean nothing.
const maxAdjustment = 3 * time.Hour

const reasonScheduled, reasonInactive = "Scheduled", "Inactive"

// A clock turns the time of day into Instants.
type clock struct {
	// zero is what it would have shown at Instant 0, had it always been set as it is now.
	zero    time.Time
	watched bool
}

// timeOfDay is what the clock shows. One that was never told, as in a simulation, starts at midnight on a Monday.
func (p *Pod) timeOfDay() time.Time {
	if p.clock.zero.IsZero() {
		p.clock.zero = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return p.clock.zero.Add(time.Duration(p.now))
}

// A schedule is the state of an app's `schedule`.
type schedule struct {
	// calendar is nil until the app is first due.
	calendar *manifest.Calendar
	next     time.Time
	timer    timer
	// called is set from one of its times, or from a request, to the end of that run's retries. calls counts them.
	called bool
	calls  int
}

func (a *app) isScheduled() bool { return a.spec.Schedule != "" }
func (a *app) isDormant() bool   { return a.spec.Dormant && !a.awakened }

// isResting reports whether the app is down as it is meant to be.
func (a *app) isResting() bool { return a.isDown() && (a.isDormant() || a.isScheduled()) }

// decidesReadiness reports whether the pod is ready only if the app is.
func (a *app) decidesReadiness() bool {
	return a.spec.Role != manifest.Init && !a.isScheduled() && !a.spec.Dormant
}

// hasSchedule reports whether the pod is to stay up for a run that is still to come.
func (p *Pod) hasSchedule() bool {
	return slices.ContainsFunc(p.apps, func(a *app) bool { return a.schedule.timer.isSet() })
}

// rest is for an app that is due. It reports whether the app stays down, and then counts as started.
func (a *app) rest() bool {
	if a.isScheduled() && !a.isDormant() {
		a.beginSchedule()
	}
	if !a.isResting() || a.schedule.called {
		return false
	}
	a.reportStart("")
	a.reportStarted()
	return true
}

// call lets an app that is down run, at one of its times or because a request names it.
func (a *app) call() {
	a.awakened = true
	if a.isScheduled() {
		a.schedule.called = true
		a.schedule.calls++
		a.budget.reset()
		a.backoff = backoff{settings: a.backoff.settings}
	}
}

func (a *app) beginSchedule() {
	p, s := a.pod, &a.schedule
	if s.calendar != nil {
		return
	}
	// The manifest has been validated.
	s.calendar, _ = a.spec.Calendar()
	s.timer.fire = a.reachScheduledTime
	a.scheduleAfter(p.timeOfDay())
	if !p.clock.watched {
		p.clock.watched = true
		p.do(WatchClock{})
	}
}

func (a *app) endSchedule() {
	a.pod.timers.clear(&a.schedule.timer)
	a.schedule.calendar, a.schedule.called = nil, false
}

func (a *app) scheduleAfter(after time.Time) {
	a.schedule.next = a.schedule.calendar.Next(after)
	a.setScheduleTimer()
}

func (a *app) setScheduleTimer() {
	p, s := a.pod, &a.schedule
	if s.next.IsZero() {
		p.timers.clear(&s.timer)
		return
	}
	p.timers.set(&s.timer, p.now.add(max(0, s.next.Sub(p.timeOfDay()))))
}

// reachScheduledTime starts a run. If PID 1 was held up past several times, as in a paused container, they give one.
func (a *app) reachScheduledTime() {
	p, s := a.pod, &a.schedule
	if p.mode >= stopping {
		return
	}
	due, now := s.next, p.timeOfDay()
	a.scheduleAfter(due)
	if !s.next.After(now) {
		a.scheduleAfter(now)
	}
	switch {
	case a.stoppedByRequest || p.mode != supervising:
	case a.phase == waiting:
		a.noteSkippedTime(due, "the one before it has yet to start")
	case !a.isDown():
		a.noteSkippedTime(due, "the one before it is still going")
	default:
		a.revive()
		a.call()
		a.start(p.now)
	}
}

func (a *app) noteSkippedTime(due time.Time, why string) {
	text := "skips its run of " + due.Format(time.RFC3339) + ": " + why
	a.note(Note{Type: noteSkipped, Reason: reasonScheduled, Message: text, Text: text})
}

// setClock moves each schedule's timer to where its time now is.
func (p *Pod) setClock(now time.Time) {
	now = now.Round(0)
	jump := now.Sub(p.timeOfDay())
	p.clock.zero = now.Add(-time.Duration(p.now))
	for _, a := range p.apps {
		switch s := &a.schedule; {
		case !s.timer.isSet():
		case s.calendar.Every > 0:
			s.next = now.Add(time.Duration(s.timer.at - p.now)).In(s.next.Location())
		case jump.Abs() > maxAdjustment:
			if !s.next.After(now) {
				a.noteSkippedTime(s.next, "the clock was set to "+now.In(s.next.Location()).Format(time.RFC3339))
			}
			a.scheduleAfter(now)
		case s.calendar.Hourly && jump < -time.Minute:
			a.scheduleAfter(now)
		default:
			a.setScheduleTimer()
		}
	}
}

// describeRest gives the reason why an app is resting, as a word and as a phrase.
func (a *app) describeRest() (reason, text string) {
	switch {
	case a.isDormant() && len(a.spec.Profiles) > 0:
		return reasonInactive, "none of its profiles is chosen"
	case a.isDormant():
		return reasonInactive, "it has no replicas"
	case a.schedule.next.IsZero():
		return reasonScheduled, "waiting for its schedule"
	default:
		return reasonScheduled, "waiting for its run of " + a.schedule.next.Format(time.RFC3339)
	}
}

// restarts leaves out the runs that a schedule has begun.
func (a *app) restarts() int { return max(0, a.runs-max(1, a.schedule.calls)) }
