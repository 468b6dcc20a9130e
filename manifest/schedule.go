package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// A ZonePeriod is a time zone's offset from UTC, in seconds, from a Unix time until the next period.
type ZonePeriod struct {
	From   int64 `json:"from"`
	Offset int64 `json:"offset"`
}

// A Calendar is the times at which an app's `schedule` starts it.
type Calendar struct {
	// Every is set if the times are that far apart, whatever the clock says.
	Every time.Duration
	// Hourly says that the line names every hour. Such times follow the clock when it changes. Any other is a time of
	// day, which comes once: at the change if the clock skips it, and only the first time if the clock repeats it.
	Hourly bool

	line cron.Schedule
	zone []ZonePeriod
}

// Calendar returns the times of an app that has a `schedule`.
func (a *App) Calendar() (*Calendar, error) {
	fields := strings.Fields(a.Schedule)
	switch {
	case strings.Contains(a.Schedule, "TZ"):
		return nil, errors.New("cannot name a time zone; use `timeZone`")
	case a.Schedule == "@reboot":
		return nil, errors.New("@reboot is not a time; an app with no `schedule` runs when the pod starts")
	case len(fields) > 5:
		return nil, fmt.Errorf("%q has %d fields, and a cron line has five: minute, hour, day, month and weekday",
			a.Schedule, len(fields))
	case len(fields) == 5:
		fields[4] = withSundayAsZero(fields[4])
	}
	line, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf(`%q is not a cron line such as "30 2 * * *": %w`, a.Schedule, err)
	}
	c := &Calendar{line: line, zone: a.Zone}
	if len(c.zone) == 0 {
		c.zone = []ZonePeriod{{}}
	}
	switch line := line.(type) {
	case cron.ConstantDelaySchedule:
		c.Every = line.Delay
		if written, _ := time.ParseDuration(fields[1]); written != c.Every {
			return nil, errors.New("@every takes a whole number of seconds, such as 30s or 1h30m")
		}
	case *cron.SpecSchedule:
		const everyHour = 1<<24 - 1
		c.Hourly = line.Hour&everyHour == everyHour
	}
	return c, nil
}

// withSundayAsZero rewrites weekdays that end with 7, which cron takes for Sunday and the library refuses.
func withSundayAsZero(weekdays string) string {
	parts := strings.Split(weekdays, ",")
	for i, part := range parts {
		first, endsOnSunday := strings.CutSuffix(part, "-7")
		if part == "7" || part == "7-7" {
			parts[i] = "0"
		} else if endsOnSunday {
			parts[i] = first + "-6,0"
		}
	}
	return strings.Join(parts, ",")
}

// periodAt returns the index of the zone's period that holds a Unix time.
func (c *Calendar) periodAt(at int64) int {
	return max(0, sort.Search(len(c.zone), func(i int) bool { return c.zone[i].From > at })-1)
}

// Next returns the first time after the given one, as the zone shows it, or zero if there is none.
func (c *Calendar) Next(after time.Time) time.Time {
	if c.Every > 0 {
		return c.inZone(after.Add(c.Every))
	}
	// The library sees what the clock shows, as UTC, since it would skip or repeat a time that summer time does.
	for i := c.periodAt(after.Unix()); ; i++ {
		period := c.zone[i]
		shown, earliest := after.Unix()+period.Offset, after.Unix()
		if i > 0 {
			lastShown := period.From - 1 + c.zone[i-1].Offset
			if c.Hourly {
				lastShown = period.From - 1 + period.Offset
			}
			if after.Unix() < period.From || lastShown > shown {
				shown = lastShown
			}
			earliest = period.From
		}
		next := c.line.Next(time.Unix(shown, 0).UTC())
		if next.IsZero() {
			return next
		}
		at := max(next.Unix()-period.Offset, earliest)
		if i+1 == len(c.zone) || at < c.zone[i+1].From {
			return c.inZone(time.Unix(at, 0))
		}
	}
}

func (c *Calendar) inZone(t time.Time) time.Time {
	return t.In(time.FixedZone("", int(c.zone[c.periodAt(t.Unix())].Offset)))
}

// The years for which an app carries its time zone. PID 1 may have no zone files to read.
const firstZoneYear, lastZoneYear = 2020, 2120

func periodsOf(zone *time.Location) (periods []ZonePeriod) {
	for t := time.Date(firstZoneYear, 1, 1, 0, 0, 0, 0, zone); t.Year() <= lastZoneYear; {
		_, offset := t.Zone()
		if len(periods) == 0 || periods[len(periods)-1].Offset != int64(offset) {
			periods = append(periods, ZonePeriod{From: t.Unix(), Offset: int64(offset)})
		}
		switch _, end := t.ZoneBounds(); {
		case end.IsZero():
			return periods
		case end.After(t):
			t = end
		default:
			// Where the zone is given by a rule, the last period of a leap year is said to end a day early.
			t = t.AddDate(0, 0, 1)
		}
	}
	return periods
}

// LacksZone reports whether the pod names a time zone that was not found. The full program knows them all.
func (p *Pod) LacksZone() bool { return p.lacksZone }

// loadZone gives the app its `timeZone`, or else the zone of $TZ or of the machine.
func (v *validator) loadZone(a *App) {
	_, own := a.Variables()
	name := cmp.Or(a.TimeZone, strings.TrimPrefix(cmp.Or(own["TZ"], os.Getenv("TZ")), ":"))
	if name == "" || a.TimeZone == "" && strings.HasPrefix(name, "/") {
		a.Zone = periodsOf(time.Local)
		return
	}
	zone, err := time.LoadLocation(name)
	if err == nil && name != "Local" {
		a.Zone = periodsOf(zone)
		return
	}
	v.pod.lacksZone = true
	problem := strconv.Quote(name) + " is not the name of a time zone, such as Europe/Berlin or Etc/UTC"
	if a.TimeZone == "" {
		v.Errorf(a.at.Field("schedule"), "follows $TZ, and %s; set `timeZone`", problem)
	} else {
		v.Errorf(a.at.Field("timeZone"), "%s", problem)
	}
}

// checkSchedule checks an app's `schedule` and what may not go with it, and loads its time zone.
func (v *validator) checkSchedule(a *App, group *Group) {
	at := a.at.Field("schedule")
	if !at.Written() && a.Schedule == "" {
		if a.TimeZone != "" && !v.Doubtful(a.at, "schedule") {
			v.Errorf(a.at.Field("timeZone"), "is used only with `schedule`")
		}
		return
	}
	v.loadZone(a)
	// Any five years hold every date that there is, and the library looks no further.
	start := time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	switch calendar, err := a.Calendar(); {
	case err != nil:
		v.Errorf(at, "%v", err)
	case calendar.Next(start).IsZero():
		v.Errorf(at, "%q names no date that exists", a.Schedule)
	case a.Role != Main:
		v.Errorf(at, "is only for a main app; remove `role`")
	case group != nil:
		v.Errorf(at, "is not for a member of a group, which would restart it; take it out of group %q", group.Name)
	case a.OnExit.Restarts():
		v.Errorf(a.at.FirstOf("onExit", "restartPolicy", "execPolicy"),
			"a scheduled app that always restarts would never finish; use `onFailure: restart`")
	}
}

// checkNotAfterSchedules refuses to wait for an app that may not run for months.
func (v *validator) checkNotAfterSchedules() {
	scheduled := map[string]bool{}
	for _, a := range v.pod.Apps {
		if a.Schedule != "" {
			scheduled[a.Name] = true
		}
	}
	for _, a := range v.pod.Apps {
		for i, name := range a.After {
			if scheduled[name] {
				v.Errorf(a.at.Field("after").Index(i), "%q runs on a `schedule`, so nothing can wait for it", name)
			}
		}
	}
}
