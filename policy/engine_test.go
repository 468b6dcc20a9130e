package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

// signalsUnderEngine stops a pod whose apps ignore signals and whose hooks never
// end. It lists what the apps get in the first two minutes.
func signalsUnderEngine(t *testing.T, text string, timeout manifest.Seconds, stop policy.Stop) string {
	spec := load(t, withCommands(t, text))
	if timeout > 0 {
		spec.UnderEngine(timeout)
	}
	pod := policy.New(spec)
	var got []string
	var step func(now policy.Instant, e policy.Event)
	step = func(now policy.Instant, e policy.Event) {
		record := func(run policy.Run, what string) {
			got = append(got, fmt.Sprint(time.Duration(now), " ", spec.Apps[run.App].Name, " ", what))
		}
		for _, action := range pod.Step(now, e) {
			switch a := action.(type) {
			case policy.Start:
				step(now, policy.Started(a))
			case policy.Hook:
				record(a.Run, "hook")
			case policy.Signal:
				record(a.Run, "TERM")
			case policy.Kill:
				record(a.Run, "KILL")
			}
		}
	}
	step(0, policy.Begin{})
	step(0, stop)
	for {
		at, set := pod.Deadline()
		if !set || time.Duration(at) > 2*time.Minute {
			return strings.Join(got, ", ")
		}
		step(at, policy.Tick{})
	}
}

func TestEveryAppGetsItsSignalWithinTheEnginesTimeout(t *testing.T) {
	const (
		plain  = "apps: [{name: db}, {name: web, after: [db]}]"
		hook   = "lifecycle: {preStop: {exec: {command: [drain]}}}"
		hooked = "apps: [{name: db, " + hook + "}, {name: web, after: [db], " + hook + "}]"
		slowDB = "apps: [{name: db, terminationGracePeriodSeconds: 90}, {name: web, after: [db]}]"
	)
	fromEngine, fromInside := policy.Stop{Signal: 15, FromEngine: true}, policy.Stop{Signal: 15}
	for _, c := range []struct {
		name, manifest string
		timeout        manifest.Seconds
		stop           policy.Stop
		want           string
	}{
		{"podman kills", plain, 10, fromEngine, "0s web TERM, 5s db TERM"},
		{"the kubelet kills", plain, 30, fromEngine, "0s web TERM, 25s db TERM"},
		{"hooks are cut short", hooked, 10, fromEngine, "0s web hook, 5s db hook, 7s web TERM, 7s db TERM"},
		{"no engine follows kill 1", plain, 10, fromInside, "0s web TERM, 5s db TERM, 30s web KILL, 30s db KILL"},
		{
			"a stated period is the engine's", "terminationGracePeriodSeconds: 60\n" + plain, 10, fromEngine,
			"0s web TERM, 55s db TERM, 1m0s web KILL, 1m0s db KILL",
		},
		{
			"a short period is halved", "terminationGracePeriodSeconds: 6\n" + plain, 10, fromEngine,
			"0s web TERM, 3s db TERM, 6s web KILL, 6s db KILL",
		},
		{"an app keeps its own period", slowDB, 10, fromEngine, "0s web TERM, 5s db TERM, 30s web KILL, 1m30s db KILL"},
		{"and so it does on a host", slowDB, 0, fromInside, "0s web TERM, 30s web KILL, 1m30s db TERM, 1m32s db KILL"},
	} {
		if got := signalsUnderEngine(t, c.manifest, c.timeout, c.stop); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestReportsGiveTheClockTimeOfAnOOMKill(t *testing.T) {
	pod := policy.New(load(t, withCommands(t, "apps: [{name: db, onFailure: restart}]")))
	pod.SetClock(time.Date(2026, 1, 2, 15, 4, 0, 0, time.UTC))
	step := func(second int, events ...policy.Event) {
		for _, e := range events {
			pod.Step(policy.Instant(time.Duration(second)*time.Second), e)
		}
	}
	check := func(want ...string) {
		t.Helper()
		for _, part := range want {
			if why := pod.Why(); !strings.Contains(why, part) {
				t.Errorf("%q is missing from\n%s", part, why)
			}
		}
	}
	first, second, third := policy.Run{Attempt: 1}, policy.Run{Attempt: 2}, policy.Run{Attempt: 3}
	const oom = "earlier it was killed at 2026-01-02T15:04:05Z after 5s: out of memory"
	step(0, policy.Begin{}, policy.Started{Run: first})
	step(5, policy.Exited{Run: first, Code: 137, Signal: 9, OOM: true})
	step(5, policy.Cleaned{Run: first}, policy.Started{Run: second})
	check(oom)
	step(7, policy.Exited{Run: second, Code: 1}, policy.Cleaned{Run: second})
	step(8, policy.Tick{}, policy.Started{Run: third})
	check("it exited with code 1 at 2026-01-02T15:04:07Z after 2s", oom)
	step(9, policy.Stop{Signal: 15}, policy.Exited{Run: third, Code: 143, Signal: 15}, policy.Cleaned{Run: third})
	check("pod p was stopped by SIGTERM (exit 143)\n", oom)
}

func TestAStopDoesNotHideAFailureBeforeIt(t *testing.T) {
	pod := policy.New(load(t, withCommands(t, "apps: [{name: web}, {name: job}]")))
	web, job := policy.Run{App: 0, Attempt: 1}, policy.Run{App: 1, Attempt: 1}
	for _, e := range []policy.Event{
		policy.Begin{}, policy.Started{Run: web}, policy.Started{Run: job},
		policy.Exited{Run: job, Code: 3}, policy.Cleaned{Run: job},
		policy.Stop{Signal: 15}, policy.Exited{Run: web, Code: 143, Signal: 15}, policy.Cleaned{Run: web},
	} {
		pod.Step(0, e)
	}
	const want = "pod p failed (exit 143): stopped by SIGTERM, and job exited with code 3\n"
	if report := pod.Report(); !strings.HasPrefix(report, want) {
		t.Errorf("got\n%swant\n%s", report, want)
	}
}
