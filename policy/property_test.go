package policy_test

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
	"podinit/policy"
)

// TestMain makes the random tests repeatable. The command line still wins, as in
// `go test ./policy -run Histories -rapid.checks 200000 -rapid.seed 7`.
func TestMain(m *testing.M) {
	for _, setting := range [][2]string{{"rapid.seed", "1"}, {"rapid.checks", "3000"}, {"rapid.nofailfile", "true"}} {
		if err := flag.Set(setting[0], setting[1]); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// TestRandomHistories puts a random pod through a spell of chaos, in which any
// answer may be late or bad, and then through calm. A watcher checks each action.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		w.step(policy.Begin{})
		if oneOf(t, true, false) {
			w.calm(w.settled)
		}
		for _, move := range rapid.SliceOfN(rapid.Uint64(), oneOf(t, 0, 30, 100), 200).Draw(t, "moves") {
			w.chaos(newDice(move))
		}
		if oneOf(t, true, false) {
			w.calm(w.settled)
		}
		w.endGracefully(oneOf(t, true, false))
		w.checkResult()
		w.checkReplay()
	})
}

func drawWorld(t *rapid.T) *world {
	text := drawManifest(t)
	t.Log(text)
	spec, err := tryLoad(text)
	if err != nil {
		t.Fatal(err)
	}
	return &world{watcher: newWatcher(t, spec), pod: policy.New(spec)}
}

// Dice spread one drawn number evenly, since rapid favours small ones.
type dice uint64

func newDice(seed uint64) *dice { return new(dice(seed)) }

func (d *dice) roll(sides int) int {
	*d = *d*6364136223846793005 + 1442695040888963407
	return int(uint64(*d>>33) % uint64(sides))
}

// A world plays the part of the processes.
type world struct {
	*watcher
	pod *policy.Pod
	// unanswered holds requests, and the signals and kills not yet obeyed.
	unanswered []policy.Action
	// ignoresStop has apps ignore their stop signal.
	ignoresStop bool
	history     []exchange
}

type exchange struct {
	at      policy.Instant
	event   policy.Event
	actions []policy.Action
}

func (w *world) step(e policy.Event) {
	w.t.Logf("%v %T%+v", time.Duration(w.now), e, e)
	w.sawEvent(e)
	actions := w.pod.Step(w.now, e)
	w.history = append(w.history, exchange{w.now, e, actions})
	for _, action := range actions {
		w.t.Logf("    %T %+v", action, action)
		w.sawAction(action)
		switch action := action.(type) {
		case policy.Start, policy.Clean, policy.Probe, policy.Hook, policy.Kill, policy.Freeze, policy.AllowExec:
			w.unanswered = append(w.unanswered, action)
		case policy.Signal:
			if action.Signal != sighup && !w.ignoresStop {
				w.unanswered = append(w.unanswered, action)
			}
		}
	}
	if at, set := w.pod.Deadline(); set && at <= w.now {
		w.t.Fatalf("the next deadline, %v, has passed already", time.Duration(at))
	}
}

// answer replies to one request. Probes and hooks that a Clean has cancelled
// are answered too, as they may be in a race.
func (w *world) answer(i int, well bool) {
	request := w.unanswered[i]
	w.unanswered = slices.Delete(w.unanswered, i, i+1)
	code := 1
	if well {
		code = 0
	}
	exiting := !well && len(w.history)%3 == 0
	switch r := request.(type) {
	case policy.Start:
		if well {
			w.step(policy.Started(r))
		} else {
			w.step(policy.StartFailed{Run: r.Run, Code: 127})
		}
	case policy.Clean:
		w.step(policy.Cleaned{Run: r.Run, Log: "last words"})
	case policy.Freeze:
		w.step(policy.Thawed{})
	case policy.AllowExec:
		w.step(policy.ExecEnded(r))
	case policy.Probe:
		outcome := policy.Outcome(code * (1 + len(w.history)%2))
		w.step(policy.ProbeDone{Run: r.Run, Kind: r.Kind, Outcome: outcome, AppExiting: exiting})
	case policy.Hook:
		w.step(policy.HookDone{Run: r.Run, Kind: r.Kind, Code: code, AppExiting: exiting})
	case policy.Signal:
		w.exit(r.Run, code)
	case policy.Kill:
		w.exit(r.Run, 137)
	}
}

func (w *world) exit(run policy.Run, code int) bool {
	if r := &w.runs[run.App]; r.id != run || !r.alive {
		return false
	}
	w.step(policy.Exited{Run: run, Code: code, Signal: max(0, code-128)})
	return true
}

func (w *world) chaos(d *dice) {
	switch n := d.roll(430); {
	case n >= 410:
		w.step(policy.FreezeAsked{})
	case n >= 400:
		w.step(policy.ExecAsked{App: d.roll(len(w.runs))})
	case n < 280 && len(w.unanswered) > 0:
		w.answer(d.roll(len(w.unanswered)), d.roll(12) > 0)
	case n < 345:
		w.exit(w.runs[d.roll(len(w.runs))].id, []int{0, 1, 1, 2, 137}[d.roll(5)])
	case n < 370:
		w.tick()
	case n < 388:
		// No Tick follows, so the next event finds timers overdue.
		w.now += policy.Instant(time.Duration(d.roll(2000)) * time.Millisecond)
	case n < 393:
		if stale := w.runs[d.roll(len(w.runs))].id; stale.Attempt > 1 {
			stale.Attempt--
			w.step([]policy.Event{
				policy.Exited{Run: stale, Code: 1}, policy.Cleaned{Run: stale}, policy.Started{Run: stale},
			}[d.roll(3)])
		}
	case n < 396:
		w.step(policy.Signalled{Signal: sighup})
	case n < 399:
		w.step(policy.Stop{Signal: 15})
	default:
		w.step(policy.Stop{Signal: 2})
		w.step(policy.Stop{Signal: 2})
	}
}

func (w *world) tick() bool {
	at, set := w.pod.Deadline()
	if set {
		w.now = max(w.now, at)
		w.step(policy.Tick{})
	}
	return set
}

// calm answers everything well and at once, and lets init apps succeed, until done.
func (w *world) calm(done func() bool) {
	finishesInit := func(r watchedRun) bool { return w.spec.Apps[r.id.App].Role == manifest.Init && w.exit(r.id, 0) }
	for giveUpAt := len(w.history) + 20_000; len(w.history) < giveUpAt; {
		switch {
		case len(w.unanswered) > 0:
			w.answer(0, true)
		case done():
			return
		case slices.ContainsFunc(w.runs, finishesInit):
		case !w.tick():
			w.t.Fatalf("the pod hangs: %+v", w.pod.Status())
		}
	}
	w.t.Fatal("the pod never settles")
}

// settled means that the pod is over, or that each app is ready or has no more to
// do, or is stopped by hand or may be waiting for one that is.
func (w *world) settled() bool {
	status := w.pod.OwnStatus()
	if w.stoppingSince != nil {
		return w.finished || w.held
	}
	ready, byHand := 0, slices.ContainsFunc(status.Apps,
		func(app policy.AppStatus) bool { return waitsAs(app, policy.ReasonStopped) })
	for i, app := range status.Apps {
		if app.Ready && w.spec.Apps[i].Role == manifest.Main {
			ready++
		}
		if !app.Ready && app.Ended == nil && !waitsAs(app, "Skipped") &&
			(!byHand || !waitsAs(app, policy.ReasonStopped, "PodInitializing")) {
			return false
		}
	}
	w.require(len(w.asked) == 0, "a pod that has settled has answered every request")
	if !byHand && (ready == 0 || status.Phase != policy.Running) {
		w.t.Fatalf("the pod has settled as %s with %d main apps ready", status.Phase, ready)
	}
	return true
}

func waitsAs(app policy.AppStatus, reasons ...string) bool {
	return app.Waiting != nil && slices.Contains(reasons, app.Waiting.Reason)
}

// endGracefully checks that a stop of a prompt world ends in time, with nothing abandoned.
func (w *world) endGracefully(ignoresStop bool) {
	fresh := w.stoppingSince == nil
	w.ignoresStop = ignoresStop
	w.step(policy.Stop{Signal: 15})
	w.calm(func() bool { return w.finished })
	limit := policy.Instant(w.spec.TerminationGracePeriodSeconds.Duration() + 2*time.Second)
	if took := w.now - *w.stoppingSince; fresh && (took > limit || w.pod.Status().Reason == policy.ReasonUnkillable) {
		w.t.Fatalf("the stop took %v: %s", time.Duration(took), w.pod.Report())
	}
	w.step(policy.Begin{})
	w.step(policy.Stop{Signal: 15})
}

func (w *world) checkResult() {
	status := w.pod.Status()
	if status.ExitCode != w.code || (w.code == 0) != (status.Phase == policy.Succeeded) || w.code < 0 || w.code > 255 {
		w.t.Fatalf("finished with %d, but the status is %s with %d", w.code, status.Phase, status.ExitCode)
	}
	if w.code != 0 && (status.Reason == "" || status.Message == "") {
		w.t.Fatalf("the pod failed without saying why: %s", w.pod.Report())
	}
	for _, r := range w.runs {
		if r.open && status.Reason != policy.ReasonUnkillable {
			w.t.Fatalf("finished before the last Clean of %v", r.id)
		}
	}
	w.t.Log(w.pod.Report())
}

func (w *world) checkReplay() {
	again := policy.New(w.spec)
	again.Attach(0, w.attachment)
	for i, was := range w.history {
		if is := again.Step(was.at, was.event); !reflect.DeepEqual(is, was.actions) {
			w.t.Fatalf("step %d gives %v on a replay, not %v", i, is, was.actions)
		}
	}
	if again.Report() != w.pod.Report() {
		w.t.Fatalf("a replay reports\n%s", again.Report())
	}
}
