package commands

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// parseWhen reads the value of --since or --until: how long ago, or a time. One with no zone is local.
func parseWhen(text string, now time.Time) (time.Time, error) {
	if at, isTime := ParseTime(text, now.Location()); isTime {
		return at, nil
	}
	age, err := parseAge(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is not a duration such as 10m or 1d, "+
			"a date such as 2026-01-02, or a time such as 2026-01-02T15:04:05Z", text)
	}
	return now.Add(-age), nil
}

// ParseTime reads a date or a time. One with no zone is in that location.
func ParseTime(text string, local *time.Location) (at time.Time, isTime bool) {
	stamp := strings.Replace(text, " ", "T", 1)
	const toTheMinute = "2006-01-02T15:04"
	layouts := []string{time.RFC3339, toTheMinute + "Z07:00", toTheMinute + ":05", toTheMinute, time.DateOnly}
	for _, layout := range layouts {
		if at, err := time.ParseInLocation(layout, stamp, local); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// parseAge is parseDuration, but a number of days may come first.
func parseAge(text string) (age time.Duration, err error) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		return parseDuration(text)
	}
	// This refuses all but a plain number, and a count that is too large.
	if _, err := strconv.ParseFloat(days, 64); err != nil {
		return 0, err
	}
	hours, err := parseDuration(days + "h")
	const mostDays = 10000
	if err != nil || hours > mostDays*time.Hour {
		return 0, strconv.ErrRange
	}
	if rest != "" {
		age, err = time.ParseDuration(rest)
	}
	if age < 0 || age > mostDays*24*time.Hour {
		return 0, strconv.ErrRange
	}
	return 24*hours + age, err
}
