package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

// Bounds that make every simulation end.
const (
	// aftermath is how long a script without `until` runs past its last time.
	aftermath = 10 * time.Minute
	// maxRunsAtOnce is how often an app may start with no time passing.
	maxRunsAtOnce = 1000
	maxLines      = 200_000
	maxSteps      = 20_000_000
)

// A simulation is one playing of a script.
type simulation struct {
	*Script
	policy *policy.Pod
	// inForce is the pod's manifest, and numbers are those of its apps.
	inForce *manifest.Pod
	numbers []int
	// processes are by the app's number.
	processes map[int]*process
	result    Result

	now time.Duration
	// answers take no time. delayed is in order of time, and so is cuesLeft.
	answers  []policy.Event
	delayed  []delayedEvent
	cuesLeft []cue

	stopping, frozen bool
	failure          error
}

type delayedEvent struct {
	at    time.Duration
	event policy.Event
}

// Run plays the script. It fails only if the simulation is too long to finish.
func (s *Script) Run() (*Result, error) {
	sim := &simulation{
		Script: s, policy: policy.New(s.pod), processes: map[int]*process{},
		answers:  []policy.Event{policy.Begin{}},
		cuesLeft: slices.SortedStableFunc(slices.Values(s.cues), func(a, b cue) int { return cmp.Compare(a.at, b.at) }),
	}
	if s.takesOffers {
		sim.policy = policy.NewAbsent(s.pod)
		sim.offerAtStart()
	}
	if s.wrapped != nil {
		sim.policy.Attach(*s.wrapped, policy.Wrapped)
	}
	first := policy.Adopt{Pod: s.pod}
	for i := range s.pod.Apps {
		first.Numbers = append(first.Numbers, i)
	}
	sim.adopt(first)
	for steps := 0; !sim.result.Finished && sim.advance(); steps++ {
		if sim.failure != nil {
			return nil, sim.failure
		}
		if steps > maxSteps || len(sim.result.Timeline) > maxLines {
			return nil, fmt.Errorf("the simulation is too long: it has only reached %ss; "+
				"end it before that with --until", formatSeconds(sim.now))
		}
	}
	return sim.conclude(), nil
}

func (sim *simulation) limit() time.Duration {
	switch {
	case sim.until != nil:
		return *sim.until
	case sim.stopping:
		// A stop has a deadline of its own.
		return forever - 1
	default:
		return sim.lastMention + aftermath
	}
}

// advance does the next thing, if there is one within the limit. At any one
// time, the pod settles before each cue.
func (sim *simulation) advance() bool {
	if len(sim.answers) > 0 {
		answer := sim.answers[0]
		sim.answers = sim.answers[1:]
		sim.step(answer)
		return true
	}
	delayedAt, tickAt, cueAt := forever, forever, forever
	if len(sim.delayed) > 0 {
		delayedAt = sim.delayed[0].at
	}
	if at, set := sim.policy.Deadline(); set {
		tickAt = time.Duration(at)
	}
	if len(sim.cuesLeft) > 0 {
		cueAt = sim.cuesLeft[0].at
	}
	next := min(delayedAt, tickAt, cueAt)
	if next > sim.limit() {
		return false
	}
	sim.now = next
	switch next {
	case delayedAt:
		due := sim.delayed[0]
		sim.delayed = sim.delayed[1:]
		sim.step(due.event)
	case tickAt:
		sim.step(policy.Tick{})
	default:
		due := sim.cuesLeft[0]
		sim.cuesLeft = sim.cuesLeft[1:]
		sim.play(due)
	}
	return true
}

func (sim *simulation) answer(e policy.Event) { sim.answers = append(sim.answers, e) }

func (sim *simulation) delay(by time.Duration, e policy.Event) {
	if by == forever {
		return
	}
	at := sim.now + by
	place := sort.Search(len(sim.delayed), func(i int) bool { return sim.delayed[i].at > at })
	sim.delayed = slices.Insert(sim.delayed, place, delayedEvent{at, e})
}

// play makes a cue happen, or records why it could not.
func (sim *simulation) play(c cue) {
	switch e := c.event.(type) {
	case policy.Signalled:
		sim.remark("", "gets "+string(manifest.SignalOf(e.Signal)))
		sim.step(e)
	case policy.FreezeAsked:
		wasFrozen := sim.frozen
		sim.step(e)
		if wasFrozen || !sim.frozen {
			sim.miss(c, "the pod was not at rest")
		}
	case policy.Thawed:
		sim.thaw()
	case policy.Change:
		sim.change(c, e)
	case policy.Offer:
		sim.remark(sim.apps[c.app].Name, "is offered")
		sim.step(e)
	case policy.Withdraw:
		sim.remark(sim.apps[c.app].Name, "is withdrawn")
		sim.step(e)
	default:
		if p := sim.processOf(c.app); p != nil && p.alive {
			sim.step(c.death.of(p.run))
		} else {
			sim.miss(c, "it was not running")
		}
	}
}

func (sim *simulation) thaw() {
	if sim.frozen {
		sim.frozen = false
		sim.remark("", "is thawed")
		sim.answer(policy.Thawed{})
	}
}

// step gives the policy one event, and has the pretend apps carry out its actions.
func (sim *simulation) step(e policy.Event) {
	if exit, isExit := e.(policy.Exited); isExit && !sim.processes[exit.Run.App].end(exit.Run) {
		return
	}
	signalled, isSignal := e.(policy.Signalled)
	forwarding := isSignal && signalled.Signal != sigterm && signalled.Signal != sigint
	for _, action := range sim.policy.Step(policy.Instant(sim.now), e) {
		switch action := action.(type) {
		case policy.Note:
			sim.stopping = sim.stopping || action.Type == policy.NotePodStopping
			sim.result.Timeline = append(sim.result.Timeline, Line{sim.now, action})
		case policy.Start:
			sim.start(action.Run)
		case policy.Signal:
			sim.signal(action, forwarding)
		case policy.Kill:
			sim.answer(killedBy(sigkill).of(action.Run))
		case policy.Clean:
			sim.answer(policy.Cleaned{Run: action.Run})
		case policy.Probe:
			sim.probe(action)
		case policy.Hook:
			sim.hook(action)
		case policy.Freeze:
			sim.frozen = true
			sim.remark("", "is frozen")
		case policy.Thaw:
			sim.thaw()
		case policy.Adopt:
			sim.adopt(action)
		case policy.Reply:
			sim.reply(action)
		case policy.Gone:
			sim.remark(sim.apps[action.App].Name, "is gone")
		case policy.Finish:
			sim.result.Finished = true
		}
	}
}

func (sim *simulation) remark(app, text string) {
	sim.result.Timeline = append(sim.result.Timeline, Line{sim.now, policy.Note{App: app, Text: text}})
}

func (sim *simulation) miss(c cue, why string) {
	var what string
	switch e := c.event.(type) {
	case policy.Signalled:
		what = string(manifest.SignalOf(e.Signal))
	case policy.FreezeAsked:
		what = "the freeze"
	case policy.Thawed:
		return
	case policy.Change:
		what = "the change"
	case policy.Offer:
		what = "the offer of " + sim.apps[c.app].Name
	case policy.Withdraw:
		what = "the withdrawal of " + sim.apps[c.app].Name
	default:
		what = "the exit of " + sim.apps[c.app].Name
	}
	missed := fmt.Sprintf("%s at %ss did not happen: %s", what, formatSeconds(c.at), why)
	sim.result.Missed = append(sim.result.Missed, missed)
}

func (sim *simulation) conclude() *Result {
	r := &sim.result
	status := sim.policy.Status()
	over := "the pod had ended"
	if status.Phase == policy.Succeeded || status.Phase == policy.Failed {
		r.Code, r.Summary = status.ExitCode, sim.policy.Report()
	} else {
		r.Summary, over = describeUnfinished(sim.inForce, status, sim.limit(), sim.stopping), "the simulation had ended"
	}
	for _, c := range sim.cuesLeft {
		sim.miss(c, over)
	}
	return r
}
