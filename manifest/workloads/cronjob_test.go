package workloads

import (
	"slices"
	"testing"
	"time"

	"podinit/manifest"
	"podinit/policy/workload"
)

// Kubernetes hands a line and its zone to the same library, so it too skips a time that the clocks leave out,
// and runs one that they repeat twice.
func TestSchedulesAcrossSummerTime(t *testing.T) {
	for _, test := range []struct {
		line, zone, from string
		want             []string
	}{
		{"0 9 * * *", "Europe/Berlin", "2026-03-28 00:00", []string{"03-28 08:00", "03-29 07:00"}},
		{"30 2 * * *", "Europe/Berlin", "2026-03-28 00:00", []string{"03-28 01:30", "03-30 00:30"}},
		{"30 2 * * *", "Europe/Berlin", "2026-10-25 00:00", []string{"10-25 00:30", "10-25 01:30", "10-26 01:30"}},
		{"30 2 * * *", "Etc/UTC", "2026-10-25 00:00", []string{"10-25 02:30", "10-26 02:30"}},
		{"@daily", "Asia/Kathmandu", "2026-01-01 00:00", []string{"01-01 18:15", "01-02 18:15"}},
		{"@every 24h", "Europe/Berlin", "2026-03-28 00:00", []string{"03-29 00:00", "03-30 00:00"}},
	} {
		spec := &manifest.CronJobSpec{Schedule: test.line, TimeZone: test.zone}
		schedule, err := Schedule(spec)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse("2006-01-02 15:04", test.from)
		var state workload.CronJob
		plan := state.Step(spec, schedule, nil, now)
		var got []string
		for range test.want {
			plan = state.Step(spec, schedule, nil, plan.Next)
			got = append(got, plan.Start.Format("01-02 15:04"))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%q in %s runs at %q UTC, want %q", test.line, test.zone, got, test.want)
		}
	}
}

func TestOnlyTheLatestMissedTimeIsMadeUp(t *testing.T) {
	spec := &manifest.CronJobSpec{Schedule: "30 6-16/4 * * 1-5", TimeZone: "America/New_York"}
	schedule, err := Schedule(spec)
	if err != nil {
		t.Fatal(err)
	}
	var state workload.CronJob
	state.Step(spec, schedule, nil, time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC))
	sunday := time.Date(2026, time.March, 8, 20, 0, 0, 0, time.UTC)
	plan := state.Step(spec, schedule, nil, sunday)
	got := plan.Start.Format(time.DateTime) + ", " + plan.Next.UTC().Format(time.DateTime)
	if want := "2026-03-06 19:30:00, 2026-03-09 10:30:00"; got != want {
		t.Errorf("the run and the next are at %s, want %s", got, want)
	}
}
