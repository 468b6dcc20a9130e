package policy_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
	"podinit/manifest/diff"
	"podinit/policy"
)

// A stage plays the processes of a pod whose apps come and go. Unlike a world, it knows them by number.
type stage struct {
	t   *rapid.T
	pod *policy.Pod
	now policy.Instant

	spec *manifest.Pod
	apps map[int]*actor
	// pending holds the actions that have yet to be answered or obeyed.
	pending []policy.Action
	// replies holds the answer to each change or request, and nil for one that has none yet.
	replies            map[int]*string
	stopping, finished bool
	// takesOffers is set for a pod from NewAbsent.
	takesOffers bool
}

type actor struct {
	spec *manifest.App
	run  policy.Run
	// open lasts from a run's first action to the answer to its last Clean.
	open, alive, lastClean bool
	offered, withdrawn     bool
}

func drawSpec(t *rapid.T) *manifest.Pod {
	text := drawManifest(t)
	t.Log(text)
	spec, err := tryLoad(text)
	if err != nil {
		t.Fatal(err)
	}
	spec.ActiveDeadlineSeconds, spec.HoldOnFailure = nil, false
	return spec
}

func newStage(t *rapid.T, spec *manifest.Pod, pod *policy.Pod) *stage {
	s := &stage{t: t, pod: pod, spec: spec, apps: map[int]*actor{}, replies: map[int]*string{}}
	for i, app := range spec.Apps {
		s.apps[i] = &actor{spec: app}
	}
	return s
}

func (s *stage) require(holds bool, rule string) {
	if !holds {
		s.t.Fatalf("broken rule: %s\n%s", rule, s.pod.Why())
	}
}

func (s *stage) step(e policy.Event) {
	s.t.Logf("%v %T%+v", time.Duration(s.now), e, e)
	for _, action := range s.pod.Step(s.now, e) {
		s.t.Logf("    %T %+v", action, action)
		s.see(action)
	}
	s.require(strings.HasPrefix(s.pod.Why(), "pod p "), "Why has an answer in every state")
	s.require(len(s.pod.Status().Apps) == len(s.spec.Apps), "the status is of the manifest in force")
}

func (s *stage) see(action policy.Action) {
	switch a := action.(type) {
	case policy.Start:
		s.open(a.Run)
		s.pending = append(s.pending, a)
	case policy.Hook:
		s.open(a.Run)
		s.pending = append(s.pending, a)
	case policy.Clean:
		s.apps[a.Run.App].lastClean = !a.Again
		s.pending = append(s.pending, a)
	case policy.Probe, policy.Signal, policy.Kill:
		s.pending = append(s.pending, a)
	case policy.Adopt:
		s.adopt(a)
	case policy.Gone:
		app := s.apps[a.App]
		s.require(app.offered, "one Gone for each Offer")
		s.require(!app.open || s.pod.Status().Reason == policy.ReasonUnkillable, "an app that is gone is down")
		app.offered, app.withdrawn = false, false
	case policy.Reply:
		answer, asked := s.replies[a.ID]
		s.require(asked && answer == nil, "one Reply for each Change")
		s.replies[a.ID] = &a.Refusal
	case policy.Note:
		s.stopping = s.stopping || a.Type == policy.NotePodStopping
	case policy.Finish:
		s.finished = true
		s.require(s.isAnswered(), "every change is answered before Finish")
	}
}

func (s *stage) isAnswered() bool {
	return !slices.Contains(slices.Collect(maps.Values(s.replies)), nil)
}

func (s *stage) open(run policy.Run) {
	app := s.apps[run.App]
	s.require(app != nil, "only an app of the manifest runs")
	if app.run != run {
		s.require(!app.open && run.Attempt > app.run.Attempt, "one live run per app")
		s.require(!s.takesOffers || app.offered && !app.withdrawn, "an app runs only while it is offered")
		app.run, app.open = run, true
	}
}

func (s *stage) adopt(adopted policy.Adopt) {
	changed, former := diff.Compare(s.spec, adopted.Pod).Apps, s.apps
	s.spec, s.apps = adopted.Pod, map[int]*actor{}
	for i, number := range adopted.Numbers {
		spec, app := s.spec.Apps[i], former[number]
		if app == nil {
			app = &actor{spec: spec}
		}
		s.require(app.spec.Name == spec.Name, "an app keeps its number")
		s.require(!app.open || changed[spec.Name] == "", "a changed app is down when its settings are adopted")
		app.spec, s.apps[number] = spec, app
	}
	for number, app := range former {
		s.require(s.apps[number] != nil || !app.open, "a removed app is down")
	}
}

func (s *stage) answer(i int, well bool) {
	action := s.pending[i]
	s.pending = slices.Delete(s.pending, i, i+1)
	code := map[bool]int{false: 1}[well]
	switch a := action.(type) {
	case policy.Start:
		s.apps[a.Run.App].alive = well
		if well {
			s.step(policy.Started(a))
		} else {
			s.step(policy.StartFailed{Run: a.Run, Code: 127})
		}
	case policy.Clean:
		app := s.apps[a.Run.App]
		app.open = !app.lastClean
		s.step(policy.Cleaned{Run: a.Run})
	case policy.Probe:
		s.step(policy.ProbeDone{Run: a.Run, Kind: a.Kind, Outcome: policy.Outcome(code)})
	case policy.Hook:
		s.step(policy.HookDone{Run: a.Run, Kind: a.Kind, Code: code})
	case policy.Signal:
		s.exit(a.Run, code)
	case policy.Kill:
		s.exit(a.Run, 137)
	}
}

func (s *stage) exit(run policy.Run, code int) bool {
	app := s.apps[run.App]
	if app == nil || app.run != run || !app.alive {
		return false
	}
	app.alive = false
	s.step(policy.Exited{Run: run, Code: code})
	return true
}

func (s *stage) tick() bool {
	at, set := s.pod.Deadline()
	if set {
		s.now = max(s.now, at)
		s.step(policy.Tick{})
	}
	return set
}

func (s *stage) anyApp(d *dice) int {
	numbers := slices.Sorted(maps.Keys(s.apps))
	return numbers[d.roll(len(numbers))]
}

func (s *stage) chaos(d *dice) {
	switch n := d.roll(100); {
	case n < 80 && len(s.pending) > 0:
		s.answer(d.roll(len(s.pending)), d.roll(12) > 0)
	case n < 90:
		s.exit(s.apps[s.anyApp(d)].run, d.roll(2))
	case len(s.pending) == 0:
		// Time stands still while a kill is unanswered, so that no app becomes unkillable.
		s.tick()
	}
}

// calm answers everything well and at once, and lets init apps succeed, until done.
func (s *stage) calm(done func() bool) {
	finishesInit := func(number int) bool {
		app := s.apps[number]
		return app.spec.Role == manifest.Init && s.exit(app.run, 0)
	}
	for range 5000 {
		switch {
		case len(s.pending) > 0:
			s.answer(0, true)
		case s.finished || done():
			return
		case slices.ContainsFunc(slices.Sorted(maps.Keys(s.apps)), finishesInit):
		default:
			s.require(s.tick(), "the pod does not hang")
		}
	}
	s.require(false, "the pod settles")
}

// isAtRest reports whether every change is answered, and each app is ready or has no more to do.
func (s *stage) isAtRest() bool {
	return !s.stopping && s.isAnswered() && !slices.ContainsFunc(s.pod.OwnStatus().Apps, func(app policy.AppStatus) bool {
		return !app.Ready && app.Ended == nil && !waitsAs(app, "Skipped")
	})
}

func (s *stage) change(next *manifest.Pod) (id int) {
	id = len(s.replies)
	s.replies[id] = nil
	s.step(policy.Change{ID: id, Pod: next, Changed: diff.Compare(s.spec, next).Apps})
	return id
}

func (s *stage) end() {
	s.step(policy.Stop{Signal: 15})
	s.calm(func() bool { return false })
	s.require(s.pod.Status().Reason != policy.ReasonUnkillable, "a pod whose apps obey stops in time")
	for _, app := range s.apps {
		s.require(!app.open && !app.offered, "a pod that has finished has no app left")
	}
}

// drawChange gives a manifest that is another altogether, or in which a few apps differ.
func drawChange(t *rapid.T, from *manifest.Pod) *manifest.Pod {
	if oneOf(t, true, false) {
		next := drawSpec(t)
		next.Dialect = from.Dialect
		return next
	}
	next := from.Joined(manifest.Network{})
	for _, app := range next.Apps {
		if oneOf(t, false, false, true) {
			app.Args = append(slices.Clone(app.Args), "newer")
		}
	}
	return next
}

// TestAChangeTouchesOnlyWhatItMust holds that the other apps keep their runs and budgets, and that
// all of the new manifest then runs.
func TestAChangeTouchesOnlyWhatItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawSpec(t)
		s := newStage(t, spec, policy.New(spec))
		s.step(policy.Begin{})
		s.calm(s.isAtRest)
		for _, move := range rapid.SliceOfN(rapid.Uint64(), 0, 15).Draw(t, "failures") {
			s.chaos(newDice(move))
		}
		s.calm(s.isAtRest)
		ended := slices.ContainsFunc(s.pod.Status().Apps, func(app policy.AppStatus) bool { return !app.Ready })
		hasInit := slices.ContainsFunc(spec.Apps, func(app *manifest.App) bool { return app.Role == manifest.Init })
		if s.finished {
			return
		}
		next := drawChange(t, spec)
		touched := map[string]bool{}
		for _, change := range policy.PlanChange(spec, next, diff.Compare(spec, next).Apps) {
			touched[change.App] = true
		}
		before, accounts := map[string]actor{}, s.pod.Accounts()
		for _, app := range s.apps {
			before[app.spec.Name] = *app
		}
		id := s.change(next)
		s.calm(s.isAtRest)
		if refusal := *s.replies[id]; refusal != "" {
			s.require(ended && strings.Contains(refusal, "which has ended") && s.spec == spec, "refused: "+refusal)
			return
		}
		s.require(!s.finished || ended, "a change does not end a pod")
		for i, status := range s.pod.Status().Apps {
			name := next.Apps[i].Name
			s.require(s.finished || status.Ready || next.Apps[i].Role == manifest.Init ||
				ended && (!touched[name] || hasInit || before[name].spec != nil), name+" runs")
		}
		for _, app := range s.apps {
			if was := before[app.spec.Name]; !touched[app.spec.Name] && !s.finished {
				s.require(!was.alive || app.alive && app.run == was.run, app.spec.Name+" keeps its run")
				s.require(s.pod.Accounts()[app.spec.Name] == accounts[app.spec.Name], "an app keeps its budget")
			}
		}
		s.require(s.pod.Accounts()[""] == accounts[""], "a change costs the pod no restart")
		s.end()
	})
}

// TestRandomChanges mixes changes and restarts into a spell of chaos. The pod must then come to rest.
func TestRandomChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawSpec(t)
		s := newStage(t, spec, policy.New(spec))
		s.step(policy.Begin{})
		if oneOf(t, true, false) {
			s.calm(s.isAtRest)
		}
		for range rapid.IntRange(1, 4).Draw(t, "changes") {
			s.change(drawChange(t, s.spec))
			for _, move := range rapid.SliceOfN(rapid.Uint64(), 0, 40).Draw(t, "moves") {
				d := newDice(move)
				if id := len(s.replies); d.roll(25) == 0 {
					s.replies[id] = nil
					s.step(policy.Request{ID: id, Verb: policy.VerbRestart, Target: s.apps[s.anyApp(d)].spec.Name})
				}
				s.chaos(d)
			}
		}
		// A restart that is refused midway leaves its app stopped.
		s.calm(func() bool { return !s.pod.IsChanging() })
		id := len(s.replies)
		s.replies[id] = nil
		s.step(policy.Request{ID: id, Verb: policy.VerbStart})
		s.calm(s.isAtRest)
		s.end()
	})
}

// TestRandomOffers offers and withdraws apps at any moment, over two lives.
func TestRandomOffers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawSpec(t)
		s := newStage(t, spec, policy.NewAbsent(spec))
		s.takesOffers = true
		for range 2 {
			s.step(policy.Begin{})
			for _, move := range rapid.SliceOfN(rapid.Uint64(), 30, 150).Draw(t, "moves") {
				d := newDice(move)
				switch number, n := s.anyApp(d), d.roll(20); {
				case n < 6 && !s.apps[number].offered:
					s.apps[number].offered = true
					s.step(policy.Offer{App: number})
				case n == 6:
					s.apps[number].withdrawn = s.apps[number].offered
					s.step(policy.Withdraw{App: number})
				default:
					s.chaos(d)
				}
			}
			s.calm(func() bool {
				return !slices.ContainsFunc(slices.Collect(maps.Values(s.apps)), func(a *actor) bool { return a.withdrawn })
			})
			s.end()
			s.pod, s.stopping, s.finished = s.pod.NextLife(), false, false
		}
	})
}
