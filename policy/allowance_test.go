package policy_test

import (
	"fmt"
	"testing"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

// playAllowance runs an app that fails after 10 s each time. The pod begins with
// first, and gets later, if set, at 15 s. It describes the pod after at most 100 s.
func playAllowance(t *testing.T, first manifest.Allowance, later *manifest.Allowance) string {
	spec := load(t, withCommands(t, "{restartPolicy: OnFailure, backoff: {maxSeconds: 0}, apps: [{name: a}]}"))
	spec.Allowance = &first
	pod := policy.New(spec)
	var now, exitAt policy.Instant
	var running policy.Run
	runs, result := 0, ""
	var step func(policy.Event)
	step = func(e policy.Event) {
		for _, action := range pod.Step(now, e) {
			switch a := action.(type) {
			case policy.Start:
				runs, running, exitAt = runs+1, a.Run, now+policy.Instant(10*time.Second)
				step(policy.Started(a))
			case policy.Signal:
				step(policy.Exited{Run: a.Run, Code: 143, Signal: 15})
			case policy.Clean:
				step(policy.Cleaned{Run: a.Run})
			case policy.Finish:
				result = fmt.Sprintf("exit %d at %v after %d runs", a.Code, time.Duration(now), runs)
			}
		}
	}
	step(policy.Begin{})
	for result == "" && time.Duration(now) < 100*time.Second {
		now += policy.Instant(time.Second)
		if later != nil && time.Duration(now) == 15*time.Second {
			step(policy.Allow{Allowance: *later})
		}
		if now == exitAt {
			step(policy.Exited{Run: running, Code: 3})
		}
		step(policy.Tick{})
	}
	return result
}

func TestAPodKeepsToItsAllowance(t *testing.T) {
	restarts := func(count int) manifest.Allowance { return manifest.Allowance{Restarts: &count} }
	seconds := func(count manifest.Seconds) manifest.Allowance { return manifest.Allowance{Seconds: &count} }
	for name, c := range map[string]struct {
		first manifest.Allowance
		later *manifest.Allowance
		want  string
	}{
		"restarts":          {restarts(2), nil, "exit 3 at 30s after 3 runs"},
		"more restarts":     {restarts(2), new(restarts(4)), "exit 3 at 50s after 5 runs"},
		"fewer restarts":    {restarts(5), new(restarts(0)), "exit 3 at 20s after 2 runs"},
		"a deadline":        {seconds(25), nil, "exit 124 at 25s after 3 runs"},
		"a later deadline":  {seconds(25), new(seconds(20)), "exit 124 at 35s after 4 runs"},
		"a deadline lifted": {seconds(25), &manifest.Allowance{}, ""},
	} {
		if got := playAllowance(t, c.first, c.later); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
