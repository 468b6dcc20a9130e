package commands

import (
	"testing"
	"time"
)

func TestParseWhen(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"90":                     "2026-03-10T09:58:30Z",
		"10m":                    "2026-03-10T09:50:00Z",
		"1d":                     "2026-03-09T10:00:00Z",
		"1.5d":                   "2026-03-08T22:00:00Z",
		"2d3h":                   "2026-03-08T07:00:00Z",
		"2026-01-02":             "2026-01-01T22:00:00Z",
		"2026-01-02 09:30":       "2026-01-02T07:30:00Z",
		"2026-01-02T09:30:15.5Z": "2026-01-02T09:30:15.5Z",
		"2026-01-02T09:30-01:00": "2026-01-02T10:30:00Z",
	} {
		if got, err := parseWhen(text, now); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%s: got %v and %v, want %s", text, got.UTC(), err, want)
		}
	}
	for _, text := range []string{"", "d", "-1d", "1d-2h", "1d2", "1h1d", "yesterday", "99999999d", "2026-02-30", "01/02/2026"} {
		if got, err := parseWhen(text, now); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}
