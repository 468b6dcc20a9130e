package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
	"podinit/policy"
)

// TestRandomRequests mixes requests into the chaos of TestRandomHistories, from
// before Begin to after Finish.
func TestRandomRequests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		d := newDice(rapid.Uint64().Draw(t, "edges"))
		if d.roll(20) == 0 {
			w.askAtRandom(d)
		}
		w.step(policy.Begin{})
		if oneOf(t, true, false) {
			w.calm(w.settled)
		}
		w.chaosWithRequests(oneOf(t, 3, 10, 30))
		if oneOf(t, true, false) {
			w.calm(w.settled)
			w.startEverything()
		}
		w.endGracefully(oneOf(t, true, false))
		w.askAtRandom(d)
		w.require(len(w.asked) == 0, "a request after Finish is answered at once")
		w.checkResult()
		w.checkReplay()
	})
}

// TestRequestsSpendNothing lets chaos use up some budgets, and then makes
// requests, at any moment, of apps that do no wrong.
func TestRequestsSpendNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		w.spec.ActiveDeadlineSeconds = nil
		w.step(policy.Begin{})
		w.calm(w.settled)
		for _, move := range rapid.SliceOfN(rapid.Uint64(), 0, 30).Draw(t, "failures") {
			w.chaos(newDice(move))
		}
		w.calm(w.settled)
		if w.stoppingSince != nil {
			return
		}
		before := w.pod.Accounts()
		for _, move := range rapid.SliceOfN(rapid.Uint64(), 20, 100).Draw(t, "moves") {
			if d := newDice(move); d.roll(4) > 0 && len(w.unanswered) > 0 {
				w.answer(d.roll(len(w.unanswered)), true)
			} else if verb, target := w.drawRequest(d); verb != policy.VerbStop || target != "" {
				w.ask(verb, target)
			}
		}
		w.calm(w.settled)
		w.startEverything()
		w.require(w.stoppingSince == nil, "requests never end a pod")
		after := w.pod.Accounts()
		for name, was := range before {
			if after[name] != was {
				t.Fatalf("the budget and back-off of %q went from %s to %s", name, was, after[name])
			}
		}
	})
}

func TestPendingRequestsAreBounded(t *testing.T) {
	pod := policy.New(load(t, "apps: [{name: a, command: [x]}]"))
	var replies []policy.Reply
	step := func(e policy.Event) {
		for _, action := range pod.Step(0, e) {
			if reply, isReply := action.(policy.Reply); isReply {
				replies = append(replies, reply)
			}
		}
	}
	expect := func(count int, lastRefusal string) {
		t.Helper()
		if len(replies) != count || !strings.Contains(replies[count-1].Refusal, lastRefusal) {
			t.Fatalf("want %d replies, the last with %q; got %v", count, lastRefusal, replies)
		}
		replies = nil
	}
	step(policy.Begin{})
	for id := range 65 {
		step(policy.Request{ID: id, Verb: policy.VerbStart, Target: "a"})
	}
	expect(1, "64 requests are waiting")
	// A stop of the pod still gets through, and makes room.
	step(policy.Request{Verb: policy.VerbStop})
	expect(64, "pod p is stopping")
	for id := range 64 {
		step(policy.Request{ID: id, Verb: policy.VerbStop})
	}
	expect(1, "64 requests are waiting")
	step(policy.StartFailed{Run: policy.Run{Attempt: 1}, Code: 127})
	step(policy.Cleaned{Run: policy.Run{Attempt: 1}})
	expect(64, "")
}

func (w *world) chaosWithRequests(rarity int) {
	for _, move := range rapid.SliceOfN(rapid.Uint64(), oneOf(w.t, 0, 30, 100), 200).Draw(w.t, "moves") {
		if d := newDice(move); d.roll(rarity) == 0 {
			w.askAtRandom(d)
			w.require(strings.HasPrefix(w.pod.Why(), "pod p "), "Why has an answer in every state")
		} else {
			w.chaos(d)
		}
	}
}

func (w *world) drawRequest(d *dice) (policy.Verb, string) {
	targets := []string{""}
	for _, a := range w.spec.Apps {
		targets = append(targets, a.Name)
	}
	for _, g := range w.spec.Groups {
		targets = append(targets, g.Name)
	}
	verbs := []policy.Verb{policy.VerbStart, policy.VerbStop, policy.VerbRestart}
	verb, target := verbs[d.roll(len(verbs))], targets[d.roll(len(targets))]
	switch d.roll(30) {
	case 0:
		target = "unknown"
	case 1, 2:
		verb = policy.VerbSignal
	}
	return verb, target
}

// askAtRandom seldom stops the pod, which would cut most histories short.
func (w *world) askAtRandom(d *dice) {
	switch verb, target := w.drawRequest(d); {
	case verb == policy.VerbStop && target == "" && d.roll(8) != 0:
		w.ask(policy.VerbStart, "")
	case d.roll(8) == 0:
		w.timed = true
		w.step(policy.Request{
			ID: len(w.history), Verb: verb, Target: target, Signal: sighup,
			Grace: new(time.Duration(d.roll(4)*d.roll(4)) * time.Second),
		})
	default:
		w.ask(verb, target)
	}
}

func (w *world) ask(verb policy.Verb, target string) {
	w.step(policy.Request{ID: len(w.history), Verb: verb, Target: target, Signal: sighup})
}

// startEverything checks that one request brings a settled pod all the way up.
func (w *world) startEverything() {
	w.ask(policy.VerbStart, "")
	request := w.newest
	w.calm(w.settled)
	if w.stoppingSince != nil {
		return
	}
	w.require(request.refusal == "", "the start of a pod succeeds, but: "+request.refusal)
	for i, app := range w.pod.Status().Apps {
		w.require(app.Ready || (w.spec.Apps[i].Role == manifest.Init && app.Ended != nil),
			"the start of a pod leaves nothing down")
	}
}

type watchedRequest struct {
	policy.Request
	apps []int
	// before holds each app's run as it was when the request came.
	before  []watchedRun
	refusal string
}

func (r *watchedRequest) starts() bool {
	return r.Verb == policy.VerbStart || r.Verb == policy.VerbRestart
}

func (w *watcher) sawRequest(e policy.Request) {
	w.newest = &watchedRequest{Request: e, before: slices.Clone(w.runs)}
	w.asked[e.ID] = w.newest
	parents := w.spec.Parents()
	for i, a := range w.spec.Apps {
		name := a.Name
		for name != e.Target && parents[name] != nil {
			name = parents[name].Name
		}
		if name == e.Target || e.Target == "" {
			w.newest.apps = append(w.newest.apps, i)
		}
	}
}

func (w *watcher) sawAcceptance() {
	if r := w.newest; r.Verb != policy.VerbSignal {
		for _, app := range r.apps {
			w.keptDown[app] = r.Verb == policy.VerbStop
		}
	}
}

func (w *watcher) isAskedToStart(app int) bool {
	for _, r := range w.asked {
		if r.starts() && slices.Contains(r.apps, app) {
			return true
		}
	}
	return false
}

func (w *watcher) sawReply(reply policy.Reply) {
	r := w.asked[reply.ID]
	w.require(r != nil, "one Reply for each Request")
	delete(w.asked, reply.ID)
	r.refusal = reply.Refusal
	for _, app := range r.apps {
		is, was := w.runs[app], r.before[app]
		switch {
		case reply.Refusal != "":
			// A start that is refused midway leaves its apps due.
			if r.starts() {
				w.credit[app] = 1
			}
		case r.Verb == policy.VerbStop && r.Target != "":
			w.require(!is.open, "a stop is answered once its apps are down")
		case r.Verb == policy.VerbRestart:
			w.require(is.id != was.id, "a restart is answered after a new run of each app")
		case r.Verb == policy.VerbStart && w.spec.Apps[app].Role != manifest.Init:
			w.require(is.id != was.id || (is.launched && was.open), "a start is answered once its apps have run")
		}
	}
}
