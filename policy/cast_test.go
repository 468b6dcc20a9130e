package policy_test

import (
	"fmt"
	"slices"

	"podinit/manifest"
	"podinit/policy"
)

// A cast plays well-behaved apps for the `play` command of transcripts: they start
// at once, init apps succeed, and the rest die of their stop signal.
type cast struct {
	*hand
	pod   *policy.Pod
	muted map[int]bool
	lines []castLine
}

type castLine struct {
	app   int
	event policy.Event
}

func (c *cast) play(at policy.Instant, name string, args []string) {
	switch name {
	case "mute", "unmute":
		c.muted[c.run(args[0]).App] = name == "mute"
	default:
		c.step(at, c.event(name, args))
	}
	for {
		i := slices.IndexFunc(c.lines, func(l castLine) bool { return !c.muted[l.app] })
		if i < 0 {
			return
		}
		next := c.lines[i].event
		c.lines = slices.Delete(c.lines, i, i+1)
		c.step(at, next)
	}
}

func (c *cast) step(at policy.Instant, e policy.Event) {
	cue := func(run policy.Run, e policy.Event) { c.lines = append(c.lines, castLine{run.App, e}) }
	for _, action := range c.pod.Step(at, e) {
		text, shown := c.describe(action), false
		switch a := action.(type) {
		case policy.Start:
			cue(a.Run, policy.Started(a))
			if c.apps[a.Run.App].Role == manifest.Init {
				cue(a.Run, policy.Exited{Run: a.Run})
			}
		case policy.Signal:
			shown = a.Signal != 15
			if !shown {
				cue(a.Run, policy.Exited{Run: a.Run, Code: 143, Signal: 15})
			}
		case policy.Kill:
			cue(a.Run, policy.Exited{Run: a.Run, Code: 137, Signal: 9})
		case policy.Clean:
			cue(a.Run, policy.Cleaned{Run: a.Run})
		case policy.Probe:
			cue(a.Run, policy.ProbeDone{Run: a.Run, Kind: a.Kind})
		case policy.Hook:
			shown = true
			cue(a.Run, policy.HookDone{Run: a.Run, Kind: a.Kind})
		case policy.Note:
			shown = a.Type != "ready"
		default:
			shown = true
		}
		if shown {
			fmt.Fprintln(&c.out, "   ", text)
		}
	}
}
