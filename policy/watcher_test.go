package policy_test

import (
	"slices"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
	"podinit/policy"
)

const sighup = 1

// A watcher knows a pod only by its events and actions, and fails the test
// when they break a rule.
type watcher struct {
	t     *rapid.T
	spec  *manifest.Pod
	order manifest.Order
	now   policy.Instant

	runs []watchedRun
	// served: the app has been ready or has succeeded, as `after` needs.
	served []bool
	// credit is the number of starts that an app in no group is owed.
	credit []int
	// restarts holds the times of restarts by app or group name; "" is the pod.
	restarts map[string][]policy.Instant

	// asked holds the requests that await a Reply. keptDown: a stop was the last word on the app.
	asked    map[int]*watchedRequest
	keptDown []bool
	newest   *watchedRequest

	stoppingSince                        *policy.Instant
	interrupted, hurried, held, finished bool
	// timed: a request has set a grace period of its own.
	timed bool
	code  int

	// attachment is that of the first app.
	attachment policy.Attachment
	// frozen lasts from Freeze to Thawed, and thawing from Thaw to Thawed.
	frozen, thawing bool
	execs           int
}

type watchedRun struct {
	id policy.Run
	// open lasts from the first action to the answer to the last Clean.
	open, launched, alive, cleaning, lastClean bool
	inspected                                  bool
	signalledAt                                *policy.Instant
	probing                                    [manifest.Liveness + 1]bool
	hooked                                     [manifest.PostStop + 1]bool
}

func newWatcher(t *rapid.T, spec *manifest.Pod) *watcher {
	n := len(spec.Apps)
	w := &watcher{
		t: t, spec: spec, order: spec.Order(), restarts: map[string][]policy.Instant{},
		asked: map[int]*watchedRequest{}, keptDown: make([]bool, n),
		runs: make([]watchedRun, n), served: make([]bool, n), credit: slices.Repeat([]int{1}, n),
	}
	for i := range w.runs {
		w.runs[i].id.App = i
	}
	return w
}

func (w *watcher) require(holds bool, rule string) {
	if !holds {
		w.t.Fatal("broken rule: " + rule)
	}
}

// latest returns the record of a run, or a throwaway one if it is stale.
func (w *watcher) latest(run policy.Run) *watchedRun {
	if r := &w.runs[run.App]; r.id == run {
		return r
	}
	return &watchedRun{}
}

func (w *watcher) sawEvent(e policy.Event) {
	switch e := e.(type) {
	case policy.Started:
		w.latest(e.Run).alive = true
	case policy.Exited:
		w.latest(e.Run).alive = false
	case policy.Cleaned:
		r := w.latest(e.Run)
		r.cleaning, r.open = false, !r.lastClean
	case policy.ProbeDone:
		w.latest(e.Run).probing[e.Kind] = false
	case policy.Thawed:
		w.frozen, w.thawing = false, false
	case policy.ExecEnded:
		w.execs--
		if e.Exclusive {
			w.latest(e.Run).inspected = false
		}
	case policy.Signalled:
		w.hurried = w.hurried || e.Signal == 2
	case policy.Request:
		w.sawRequest(e)
	case policy.Stop:
		if e.Signal == 2 {
			w.interrupted, w.hurried = true, w.interrupted
		}
	}
}

func (w *watcher) sawAction(action policy.Action) {
	if reply, isReply := action.(policy.Reply); isReply {
		w.sawReply(reply)
		return
	}
	w.require(!w.finished, "nothing follows Finish but replies to later requests")
	w.watchFreeze(action)
	switch a := action.(type) {
	case policy.AllowExec:
		r := w.latest(a.Run)
		w.require(r.alive != a.Exclusive && w.held == a.Exclusive, "a command runs beside a live app, or in a held pod")
		w.require(!r.inspected, "the files of a held app take one command at a time")
		r.inspected = a.Exclusive
		w.execs++
	case policy.Start:
		w.require(w.stoppingSince == nil, "no start after a stop")
		if r := w.latest(a.Run); !r.hooked[manifest.PreStart] {
			w.openRun(a.Run)
		}
		r := w.latest(a.Run)
		w.require(!r.launched && !r.lastClean, "a run starts once")
		r.launched = true
	case policy.Hook:
		w.sawHook(a)
	case policy.Probe:
		r := w.latest(a.Run)
		w.require(r.alive && !r.probing[a.Kind] && r.signalledAt == nil && w.stoppingSince == nil,
			"one probe at a time, of an app that is up")
		r.probing[a.Kind] = true
	case policy.Signal:
		r := w.latest(a.Run)
		w.require(r.alive, "signals go to live processes")
		if a.Signal != sighup && w.attachment != policy.Wrapped {
			w.require(r.signalledAt == nil, "one stop signal a run")
			r.signalledAt = new(w.now)
		}
	case policy.Kill:
		w.sawKill(a.Run)
	case policy.Clean:
		r := w.latest(a.Run)
		w.require(r.open && !r.alive && !r.cleaning, "one Clean at a time, of a run whose process has ended")
		r.cleaning, r.lastClean = true, !a.Again
		if a.Signal != 0 && r.signalledAt == nil {
			r.signalledAt = new(w.now)
		}
	case policy.Note:
		w.sawNote(a)
	case policy.Hold:
		w.require(!w.held && w.spec.HoldOnFailure, "one Hold, if asked for")
		w.held = true
	case policy.Finish:
		w.require(len(w.asked) == 0, "every request is answered before Finish")
		w.finished, w.code = true, a.Code
	}
}

func (w *watcher) watchFreeze(action policy.Action) {
	switch action.(type) {
	case policy.Freeze:
		w.require(!w.frozen && w.execs == 0 && w.stoppingSince == nil, "only a pod at rest is frozen")
		w.frozen = true
	case policy.Thaw:
		w.require(w.frozen && !w.thawing, "one Thaw for a Freeze")
		w.thawing = true
	case policy.Probe:
		w.require(!w.frozen, "a frozen app is not probed")
	case policy.Note:
	default:
		w.require(!w.frozen || w.thawing, "a Thaw comes before whatever touches a frozen app")
	}
}

func (w *watcher) openRun(run policy.Run) {
	r := &w.runs[run.App]
	w.require(w.stoppingSince == nil, "no run opens after a stop")
	w.require(!w.keptDown[run.App], "an app that was stopped by hand stays down")
	w.require(!r.open && run.Attempt == r.id.Attempt+1, "one live run per app")
	for _, earlier := range slices.Concat(w.order.After[run.App], w.order.Prelude[:w.order.Gate[run.App]]) {
		startedSidecar := w.spec.Apps[earlier].Role == manifest.Sidecar && w.runs[earlier].id.Attempt > 0 &&
			!slices.Contains(w.order.After[run.App], earlier)
		w.require(w.served[earlier] || startedSidecar, "an app waits for `after`, init apps and sidecars")
	}
	if w.spec.Parents()[w.spec.Apps[run.App].Name] == nil {
		w.require(w.credit[run.App] > 0 || w.isAskedToStart(run.App),
			"every restart is asked for, or announced and so counted")
		w.credit[run.App] = 0
	}
	*r = watchedRun{id: run, open: true}
}

func (w *watcher) sawHook(h policy.Hook) {
	if h.Kind == manifest.PreStart {
		w.openRun(h.Run)
	}
	r := w.latest(h.Run)
	w.require(r.open && !r.cleaning && !r.hooked[h.Kind], "each hook runs once a run")
	w.require(r.alive == (h.Kind == manifest.PostStart || h.Kind == manifest.PreStop),
		"a hook runs at its point in the run")
	w.require(h.Kind != manifest.PreStop || r.signalledAt == nil, "preStop comes before the signal")
	r.hooked[h.Kind] = true
}

func (w *watcher) sawKill(run policy.Run) {
	r := w.latest(run)
	w.require(r.open, "kills go to open runs")
	least := min(2*time.Second, w.spec.Apps[run.App].TerminationGracePeriodSeconds.Duration(),
		w.spec.TerminationGracePeriodSeconds.Duration())
	// The watcher cannot tell a wrapped command's stop signal from one that is only passed on.
	if !w.hurried && !w.timed && least > 0 && (w.attachment != policy.Wrapped || !r.alive) {
		w.require(r.signalledAt != nil && time.Duration(w.now-*r.signalledAt) >= least,
			"a kill follows a stop signal and some grace")
	}
}

func (w *watcher) sawNote(n policy.Note) {
	app := slices.IndexFunc(w.spec.Apps, func(a *manifest.App) bool { return a.Name == n.App })
	switch n.Type {
	case "requested":
		w.sawAcceptance()
	case "ready":
		w.served[app] = true
	case "exited":
		w.served[app] = w.served[app] || (w.spec.Apps[app].Role == manifest.Init && *n.ExitCode == 0)
	case policy.NotePodStopping:
		w.require(w.stoppingSince == nil, "a pod stops once")
		w.stoppingSince = new(w.now)
	case "stopping":
		if w.stoppingSince != nil && !w.timed && n.Message == "with the pod" &&
			time.Duration(w.now-*w.stoppingSince) < w.spec.TerminationGracePeriodSeconds.Duration() {
			w.require(!w.hasLiveFollower(app), "apps stop in the reverse of their start order")
		}
	case "restarting", "backoff":
		if app >= 0 {
			w.sawAppRestart(app, n.Reason == "RestartAll")
		} else {
			w.sawGroupRestart(n.Group)
		}
	}
}

func (w *watcher) hasLiveFollower(app int) bool {
	for later, follows := range w.order.Follows {
		if slices.Contains(follows, app) && (w.runs[later].open || w.hasLiveFollower(later)) {
			return true
		}
	}
	return false
}

func (w *watcher) sawAppRestart(app int, ofAll bool) {
	spec := w.spec.Apps[app]
	w.charge(spec.Name, spec.MaxRestarts, spec.WithinSeconds)
	w.charge("", w.spec.MaxRestarts, w.spec.WithinSeconds)
	w.credit[app] = 1
	if ofAll {
		w.credit = slices.Repeat([]int{1}, len(w.credit))
		clear(w.served)
		for _, g := range w.spec.Groups {
			delete(w.restarts, g.Name)
		}
	}
}

// sawGroupRestart counts for root groups. Notes do not show when a nested group
// starts afresh, so its budget is left to the comparison with OTP.
func (w *watcher) sawGroupRestart(name string) {
	isGroup := func(name string) int {
		return slices.IndexFunc(w.spec.Groups, func(g *manifest.Group) bool { return g.Name == name })
	}
	g := w.spec.Groups[isGroup(name)]
	if w.spec.Parents()[name] == nil {
		w.charge(name, g.MaxRestarts, g.WithinSeconds)
	}
	// A group may announce a restart later than the pod was charged for it, which
	// would upset a window.
	if w.spec.WithinSeconds == nil && !slices.ContainsFunc(g.Members, func(m string) bool { return isGroup(m) >= 0 }) {
		w.charge("", w.spec.MaxRestarts, nil)
	}
}

func (w *watcher) charge(name string, limit *int, window *manifest.Seconds) {
	w.restarts[name] = slices.DeleteFunc(append(w.restarts[name], w.now), func(at policy.Instant) bool {
		return window != nil && time.Duration(w.now-at) > window.Duration()
	})
	w.require(limit == nil || len(w.restarts[name]) <= *limit, "the restart budget of "+name+" is never exceeded")
}
