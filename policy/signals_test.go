package policy_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"podinit/policy"
)

// TestRandomSignalsToAWrappedCommand mixes signals into the chaos of TestRandomHistories, for
// a pod that is one wrapped command.
func TestRandomSignalsToAWrappedCommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		drawer := &podDrawer{t: t}
		text := flowMap("apps: ["+drawer.app("main", "")+"]", drawer.grace(), sometimes(t, 4, "holdOnFailure: true"))
		t.Log(text)
		spec, err := tryLoad(text)
		if err != nil {
			t.Fatal(err)
		}
		w := &world{watcher: newWatcher(t, spec), pod: policy.New(spec), ignoresStop: oneOf(t, true, false)}
		w.attachment = policy.Wrapped
		w.pod.Attach(0, policy.Wrapped)
		w.step(policy.Begin{})
		for _, move := range rapid.SliceOfN(rapid.Uint64(), 5, 60).Draw(t, "moves") {
			switch d := newDice(move); d.roll(12) {
			case 0, 1:
				w.signalWrapped([]int{sighup, 2, 15}[d.roll(3)])
			case 2:
				w.exit(w.runs[0].id, []int{130, 143}[d.roll(2)])
			default:
				w.chaos(d)
			}
		}
		w.endGracefully(oneOf(t, true, false))
		w.checkResult()
		w.checkReplay()
	})
}

// signalWrapped checks that a live command gets the signal, and that no stop of the pod begins.
func (w *world) signalWrapped(signal int) {
	// Timers that are overdue would act in the same step.
	w.step(policy.Tick{})
	before, wasStopping, wasHeld := w.runs[0], w.stoppingSince != nil, w.held
	w.step(policy.Signalled{Signal: signal})
	actions := w.history[len(w.history)-1].actions
	if before.alive && !w.finished {
		var passed policy.Action = policy.Signal{Run: before.id, Signal: signal}
		w.require(slices.Contains(actions, passed), "a wrapped command gets every signal")
	}
	w.require(wasStopping == (w.stoppingSince != nil), "a signal alone does not stop a wrapped command's pod")
	if wasHeld && signal != sighup {
		w.require(w.finished, "TERM and INT end a held pod")
	}
}
