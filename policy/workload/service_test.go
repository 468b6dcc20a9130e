package workload

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A serviceWorld plays the proxy and the pods, and checks each order against what they can see.
type serviceWorld struct {
	t interface {
		Helper()
		Fatalf(string, ...any)
	}
	*Service
	clock     time.Time
	revisions map[string]ServiceRevision
	promoted  string
	pods      map[InstanceID]*servicePod
	waiting   []RequestID
	arrivals  RequestID
	refused   int
	started   int
}

type servicePod struct {
	revision                                    string
	ready, frozen, thawAsked, stopping, drained bool
	requests                                    int
	lastBusy                                    time.Time
}

func newServiceWorld(t interface {
	Helper()
	Fatalf(string, ...any)
}, first ServiceRevision) *serviceWorld {
	w := &serviceWorld{t: t, Service: NewService(nil), clock: time.Unix(1, 0), revisions: map[string]ServiceRevision{},
		pods: map[InstanceID]*servicePod{}}
	w.deploy(first)
	return w
}

func (w *serviceWorld) require(holds bool, what string) {
	w.t.Helper()
	if !holds {
		w.t.Fatalf("%s; %+v", what, w.Status())
	}
}

func (w *serviceWorld) obey(orders []ServiceOrder) {
	for _, o := range orders {
		p := w.pods[o.Instance]
		switch o.Verb {
		case Grant:
			w.require(w.waiting[0] == o.Request, "a request jumped the queue")
			w.require(p.ready && !p.frozen && !p.stopping &&
				p.revision == w.promoted, "a request went to an instance that cannot take it")
			w.require(p.requests < w.revisions[p.revision].Concurrency, "an instance has more than its concurrency")
			w.waiting, p.requests = w.waiting[1:], p.requests+1
		case RefuseFull, RefuseDown:
			w.require(o.Verb == RefuseFull || w.promoted == "", "a request was refused while a revision serves")
			w.waiting, w.refused = slices.DeleteFunc(w.waiting, func(id RequestID) bool { return id == o.Request }),
				w.refused+1
		case StartInstance:
			w.pods[o.Instance], w.started = &servicePod{revision: o.Revision, lastBusy: w.clock}, w.started+1
		case FreezeInstance:
			after := w.revisions[p.revision].FreezeAfter
			w.require(p.requests == 0 && !p.frozen && !p.stopping, "a busy instance was frozen")
			w.require(after > 0 && w.clock.Sub(p.lastBusy) >= after, "an instance was frozen early")
			p.frozen = true
		case ThawInstance:
			w.require(p.frozen && !p.thawAsked, "a thaw without a freeze")
			p.thawAsked = true
		case StopInstance:
			w.require(p.revision != w.promoted || p.requests == 0 &&
				w.clock.Sub(p.lastBusy) >= w.revisions[p.revision].StopAfter, "an instance was stopped early")
			p.stopping = true
		case Drained:
			w.require(p.stopping && !p.drained && p.requests == 0 &&
				!p.frozen, "a busy or frozen instance may be told to stop")
			p.drained = true
		case Promote:
			w.require(len(w.where(func(p *servicePod) bool { return p.revision == o.Revision && p.ready })) > 0,
				"a revision that is not ready was promoted")
			w.promoted = o.Revision
		case FailRevision:
			w.require(o.Revision != w.promoted, "the serving revision was failed")
		}
	}
	for name, r := range w.revisions {
		w.require(len(w.where(func(p *servicePod) bool { return p.revision == name && !p.stopping })) <= r.MaxScale,
			"more instances than max-scale")
	}
	w.require(len(w.waiting) == w.Status().Queued && len(w.waiting) <= testQueueDepth, "the queue is past its bound")
	w.require(len(w.waiting) == 0 || len(w.where(func(p *servicePod) bool {
		return p.revision == w.promoted && p.ready && !p.stopping && !p.frozen &&
			p.requests < w.revisions[p.revision].Concurrency
	})) == 0, "a request waits beside a free instance")
	w.require(w.WakeAt().IsZero() || w.WakeAt().After(w.clock), "the timer would spin")
}

func (w *serviceWorld) where(match func(*servicePod) bool) []InstanceID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.pods)), func(id InstanceID) bool { return !match(w.pods[id]) })
}

func (w *serviceWorld) deploy(r ServiceRevision) {
	w.revisions[r.Name] = r
	w.obey(w.Deploy(w.clock, r))
}

func (w *serviceWorld) arrive() {
	w.arrivals++
	w.waiting = append(w.waiting, w.arrivals)
	w.obey(w.Arrived(w.clock, w.arrivals))
}

func (w *serviceWorld) pass(d time.Duration) {
	end := w.clock.Add(d)
	for at := w.WakeAt(); !at.IsZero() && !at.After(end); at = w.WakeAt() {
		w.clock = at
		w.obey(w.Tick(at))
	}
	w.clock = end
}

// A serviceMove is something that a pod may do.
type serviceMove struct {
	can func(*servicePod) bool
	do  func(InstanceID)
}

func (w *serviceWorld) setReady(ready bool) func(InstanceID) {
	return func(id InstanceID) {
		w.pods[id].ready = ready
		w.obey(w.SetReady(w.clock, id, ready))
	}
}

func (w *serviceWorld) thawed(id InstanceID) {
	w.pods[id].frozen, w.pods[id].thawAsked = false, false
	w.obey(w.Thawed(w.clock, id))
}

func (w *serviceWorld) finish(id InstanceID) {
	w.pods[id].requests, w.pods[id].lastBusy = w.pods[id].requests-1, w.clock
	w.obey(w.Finished(w.clock, id))
}

func (w *serviceWorld) end(id InstanceID) {
	delete(w.pods, id)
	w.obey(w.Ended(w.clock, id))
}

func (w *serviceWorld) healthyMoves() []serviceMove {
	return []serviceMove{
		{func(p *servicePod) bool { return !p.ready }, w.setReady(true)},
		{func(p *servicePod) bool { return p.thawAsked }, w.thawed},
		{func(p *servicePod) bool { return p.drained }, w.end},
		{func(p *servicePod) bool { return p.requests > 0 }, w.finish},
	}
}

// play makes the moves until none is left.
func (w *serviceWorld) play(moves []serviceMove) {
	for moved := true; moved; {
		moved = false
		for _, move := range moves {
			if ids := w.where(move.can); len(ids) > 0 {
				move.do(ids[0])
				moved = true
			}
		}
	}
}

const testQueueDepth = 6

func plainRevision(name string) ServiceRevision {
	return ServiceRevision{
		Name: name, Concurrency: 2, Target: 2, MaxScale: 3, InitialScale: 1, QueueDepth: testQueueDepth,
		FreezeAfter: time.Second, StopAfter: 10 * time.Second, LastStopAfter: 20 * time.Second,
		ProgressDeadline: time.Minute,
	}
}

func drawRevision(t *rapid.T, name string) ServiceRevision {
	r := plainRevision(name)
	r.Concurrency, r.MaxScale = rapid.IntRange(1, 3).Draw(t, "concurrency"), rapid.IntRange(1, 4).Draw(t, "max")
	r.Target, r.MinScale = rapid.IntRange(1, r.Concurrency).Draw(t, "target"),
		rapid.IntRange(0, r.MaxScale).Draw(t, "min")
	r.InitialScale, r.FreezeAfter = rapid.IntRange(1, 3).Draw(t, "initial"),
		time.Duration(rapid.IntRange(0, 2).Draw(t, "freeze"))*time.Second
	return r
}

func TestAServiceKeepsItsBoundsAndComesToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newServiceWorld(t, drawRevision(t, "0"))
		moves := slices.Concat(w.healthyMoves(), w.healthyMoves(), []serviceMove{
			{func(p *servicePod) bool { return p.ready }, w.setReady(false)},
			{func(p *servicePod) bool { return p.frozen }, w.thawed},
			{func(*servicePod) bool { return true }, w.end},
			{func(p *servicePod) bool { return !p.stopping }, func(id InstanceID) {
				w.pods[id].stopping = true
				w.obey(w.Retire(w.clock, id))
			}},
		})
		for range rapid.IntRange(50, 300).Draw(t, "steps") {
			switch step := rapid.IntRange(0, len(moves)+7).Draw(t, "step") - len(moves); {
			case step < 0:
				if ids := w.where(moves[step+len(moves)].can); len(ids) > 0 {
					moves[step+len(moves)].do(rapid.SampledFrom(ids).Draw(t, "pod"))
				}
			case step == 0:
				name := strconv.Itoa(rapid.IntRange(0, 2).Draw(t, "revision"))
				if _, known := w.revisions[name]; !known {
					w.revisions[name] = drawRevision(t, name)
				}
				w.deploy(w.revisions[name])
			case step == 1 && len(w.waiting) > 0:
				gone := w.waiting[0]
				w.waiting = w.waiting[1:]
				w.obey(w.Abandoned(w.clock, gone))
			case step <= 4:
				w.arrive()
			default:
				w.pass(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 3 * time.Second,
					15 * time.Second}).Draw(t, "pause"))
			}
		}
		last := drawRevision(t, "last")
		w.deploy(last)
		for range 60 {
			w.play(w.healthyMoves())
			w.pass(time.Second)
		}
		want := ServiceStatus{Serving: "last", Instances: last.MinScale, Ready: last.MinScale}
		if last.FreezeAfter > 0 {
			want.Frozen = last.MinScale
		}
		w.require(w.Status() == want && len(w.pods) == last.MinScale && w.WakeAt().IsZero(), "it did not come to rest")
	})
}

func TestAServiceScalesFromZeroToItsLimitAndBack(t *testing.T) {
	w := newServiceWorld(t, plainRevision("a"))
	expect := func(instances, frozen, inFlight, queued int) {
		t.Helper()
		w.require(w.Status() == ServiceStatus{Serving: "a", Instances: instances, Ready: instances, Frozen: frozen,
			InFlight: inFlight, Queued: queued}, "unexpected")
	}
	busy := w.healthyMoves()[:3]
	w.play(busy)
	w.pass(19 * time.Second)
	expect(1, 1, 0, 0)
	w.pass(time.Second)
	w.play(busy)
	expect(0, 0, 0, 0)
	for range 13 {
		w.arrive()
		w.play(busy)
	}
	w.pass(time.Hour)
	expect(3, 0, 6, 6)
	w.require(w.refused == 1, "the thirteenth request was not refused")
	w.play(w.healthyMoves())
	// One request at a time keeps one instance busy, and lets the others go.
	for range 40 {
		w.arrive()
		w.play(w.healthyMoves())
		w.pass(time.Second / 2)
	}
	expect(1, 0, 0, 0)
}

func TestARevisionThatNeverGetsReadyLeavesTheOldOneServing(t *testing.T) {
	w := newServiceWorld(t, plainRevision("a"))
	w.play(w.healthyMoves())
	w.deploy(plainRevision("b"))
	for range 600 {
		w.play([]serviceMove{{func(p *servicePod) bool { return p.revision == "b" }, w.end}})
		w.pass(100 * time.Millisecond)
	}
	w.require(w.Status().TrialFailed && w.started < 15, "it did not back off and give up")
	w.arrive()
	w.play(w.healthyMoves())
	w.require(w.promoted == "a" && w.refused == 0 && len(w.waiting) == 0, "the old revision did not answer")
}

func TestAFirstRevisionThatFailsTurnsRequestsAway(t *testing.T) {
	w := newServiceWorld(t, plainRevision("a"))
	w.arrive()
	w.pass(time.Minute)
	w.arrive()
	w.require(w.refused == 2 && w.Status().Instances == 0, "requests wait for a failed revision")
}
