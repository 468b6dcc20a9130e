package controller

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"podinit/controller/internal/activator"
	"podinit/internal/api"
	"podinit/policy/workload"
)

// knative is the kind of a Knative Service. The dispatcher decides, on the
// goroutines of the requests; the loop only starts, stops and watches pods for it.
type knative struct {
	listeners
	state struct {
		// Serving is the hash of the revision that takes the requests.
		Serving string `json:"serving,omitempty"`
		// OwnPort is the one that was chosen for a Service that publishes none.
		OwnPort int `json:"ownPort,omitempty"`
	}
	// dispatcher is made by the first reconcile, when the adopted pods are known.
	dispatcher *activator.Dispatcher
	generation int
	ids        map[*pod]workload.InstanceID
	trial      trial

	holdsHandover bool
}

// A trial is what is known of why the latest revision is not ready.
type trial struct {
	revision string
	// reason is set once it looks broken, and cause says how.
	reason, cause string
	// restarts is the count that cause is about.
	restarts int
	// asked is closed when the pod has said why, or nil.
	asked chan struct{}
	since time.Time
}

// The reasons for which a Service is not ready.
const (
	reasonCrashing = "ContainerFailing"
	reasonDeadline = "ProgressDeadlineExceeded"
)

// crashesToStall restarts take about 1.5 s.
const crashesToStall = 5

// maxRequestsEach stands in for a containerConcurrency of 0.
const maxRequestsEach = 100_000

func knativeTraits() traits {
	return traits{
		newKind:      newKnative,
		hasRollouts:  true,
		hasProxy:     true,
		historyLimit: defaultHistory,
		recordLimit:  minServiceRecords,
	}
}

func newKnative(c *controller, saved json.RawMessage) (kind, error) {
	k := &knative{listeners: listeners{c: c}}
	return k, restore(saved, &k.state)
}

func (k *knative) accepted() {}

func (k *knative) configure(d *desired) error { return k.listen(d, &k.state.OwnPort) }

func (k *knative) needs(hash string) bool { return hash == k.state.Serving }

// revision returns a revision's settings as the activator takes them.
func (k *knative) revision(hash string) *activator.Revision {
	spec := k.c.spec(hash).Knative
	scaling := spec.Scaling
	return &activator.Revision{
		Port:                 spec.Port,
		Protocol:             spec.Protocol,
		Timeout:              spec.TimeoutSeconds.Duration(),
		ResponseStartTimeout: spec.ResponseStartTimeoutSeconds.Duration(),
		IdleTimeout:          spec.IdleTimeoutSeconds.Duration(),
		ServiceRevision: workload.ServiceRevision{
			Name:             hash,
			Concurrency:      cmp.Or(spec.ContainerConcurrency, maxRequestsEach),
			Target:           scaling.Target,
			QueueDepth:       scaling.QueueDepth,
			MinScale:         scaling.Min,
			MaxScale:         scaling.Max,
			InitialScale:     scaling.Initial,
			ProgressDeadline: scaling.ProgressDeadline.Duration(),
			FreezeAfter:      scaling.FreezeAfter.Duration(),
			StopAfter:        scaling.StopAfter.Duration(),
			LastStopAfter:    scaling.LastStopAfter.Duration(),
			Exclusive:        k.c.isExclusive(hash),
		},
	}
}

// adopt makes the dispatcher, and tells it of the pods that are already running.
func (k *knative) adopt() {
	var serving *activator.Revision
	if k.c.templates[k.state.Serving] != nil {
		serving = k.revision(k.state.Serving)
	} else {
		k.state.Serving = ""
	}
	k.dispatcher, k.ids = activator.NewDispatcher(serving, k.c.poke), map[*pod]workload.InstanceID{}
	if returned := k.c.lent; returned != nil {
		k.dispatcher.SetShared(true)
		go func() {
			<-returned
			k.dispatcher.SetShared(false)
		}()
	}
	// A pod that is stopping is adopted too, since its replacement may have to wait for it.
	for _, p := range k.c.pods() {
		k.ids[p] = k.dispatcher.Adopt(p.Revision)
	}
}

// reconcile tells the dispatcher of the revision and the pods, and carries out its orders.
func (k *knative) reconcile(now time.Time) (wakeAt time.Time) {
	if k.dispatcher == nil {
		k.adopt()
	}
	if current := k.c.current().Hash; k.generation != k.c.desired.Generation {
		if k.trial.revision != current || k.trial.reason == reasonDeadline {
			k.trial = trial{revision: current, since: now}
		}
		k.generation = k.c.desired.Generation
		k.dispatcher.Deploy(k.revision(current))
	}
	k.serve(k.dispatcher)
	for p, id := range k.ids {
		if p.Stopping {
			k.dispatcher.Drain(id)
		} else if p.Begun {
			k.dispatcher.SetReady(id, k.c.dialerOf(p), p.Ready)
		}
		if k.isOnTrial(p) && p.Restarts >= max(crashesToStall, k.trial.restarts+1) {
			k.trial.restarts = p.Restarts
			k.askWhy(p, reasonCrashing)
		}
	}
	for _, order := range k.dispatcher.TakeOrders() {
		k.do(order, now)
	}
	status := k.dispatcher.Status()
	k.holdHandover(status.Queued > 0 && status.Ready < status.Instances)
	return time.Time{}
}

func (k *knative) isOnTrial(p *pod) bool {
	return p.Revision == k.trial.revision && p.Revision != k.state.Serving && !p.Ready && !p.Stopping
}

// do carries out one of the dispatcher's orders.
func (k *knative) do(order workload.ServiceOrder, now time.Time) {
	switch order.Verb {
	case workload.StartInstance:
		k.ids[k.c.start(k.c.revision(order.Revision), noIndex)] = order.Instance
	case workload.StopInstance:
		for p, id := range k.ids {
			if id == order.Instance {
				k.c.stop(p)
			}
		}
	case workload.Promote:
		k.state.Serving = order.Revision
		if order.Revision == k.trial.revision {
			k.trial = trial{revision: order.Revision, since: now}
		}
	case workload.FailRevision:
		if order.Revision != k.trial.revision {
			return
		}
		if i := slices.IndexFunc(k.c.live, func(p *pod) bool { return p.Begun && k.isOnTrial(p) }); i >= 0 {
			k.askWhy(k.c.live[i], reasonDeadline)
		} else {
			k.trial.reason, k.trial.since = reasonDeadline, now
		}
	default:
	}
}

// askWhy asks a pod why it is not ready, and then sets the trial's reason together with that cause.
func (k *knative) askWhy(p *pod, reason string) {
	asked, revision := make(chan struct{}), p.Revision
	k.trial.asked = asked
	go func() {
		why, _ := p.handle().Why()
		close(asked)
		k.c.post(func() {
			if t := &k.trial; t.asked == asked && revision != k.state.Serving {
				t.reason, t.cause, t.since = reason, oneLine(why), time.Now()
			}
		})
	}()
}

func (k *knative) ended(p *pod, end *api.Pod, now time.Time) {
	id, known := k.ids[p]
	if !known {
		return
	}
	delete(k.ids, p)
	k.dispatcher.Ended(id)
	if end != nil && !p.Dismissed && p.Revision == k.trial.revision && p.Revision != k.state.Serving &&
		k.trial.reason != reasonDeadline {
		k.trial.reason, k.trial.cause, k.trial.since = reasonCrashing, "pod "+p.Name+" ended: "+failureText(end), now
	}
}

func (k *knative) drain(p *pod) <-chan struct{} {
	id, known := k.ids[p]
	if !known {
		return nil
	}
	if k.c.stopping() {
		k.dispatcher.Shut()
	}
	drained := k.dispatcher.Drain(id)
	if p.Revision == k.trial.revision && k.trial.asked != nil && k.dispatcher.Status().TrialFailed {
		// It has had no request, and its stop would change its answer.
		return k.trial.asked
	}
	if deadline := p.Created.Add(bootTimeout); !p.Ready && time.Now().Before(deadline) {
		return afterBoot(p, deadline, drained)
	}
	return drained
}

// bootTimeout is how long after its creation an instance may hold up its own stop.
const bootTimeout = 5 * time.Second

// afterBoot returns a channel that is closed once the instance has drained, and has started or run out of
// time to. A container's first process loses a SIGTERM that comes before its handler, and would last the
// whole grace period.
func afterBoot(p *pod, deadline time.Time, drained <-chan struct{}) <-chan struct{} {
	booted := make(chan struct{})
	go func() {
		defer close(booted)
		// Until its PID 1 is set up, the wait returns at once.
		const pause = 20 * time.Millisecond
		for ; time.Until(deadline) > pause; time.Sleep(pause) {
			pod, err := p.handle().Wait("", "ready", max(time.Until(deadline), pause))
			if err == nil && pod.Status.ExitCode == nil && pod.Status.Ready() {
				break
			}
		}
		<-drained
	}()
	return booted
}

func (k *knative) save() json.RawMessage { return asJSON(k.state) }

// idleAfterHandover is how long the client of a retired proxy has for one more request on its connection.
const idleAfterHandover = 5 * time.Second

func (k *knative) retire() <-chan struct{} {
	if k.dispatcher == nil {
		k.listeners.close()
		return nil
	}
	k.dispatcher.SetShared(true)
	timeout := idleAfterHandover
	if k.dispatcher.Status().Ready == 0 {
		// This process can start no instance for such a request.
		timeout = 0
	}
	var retiring sync.WaitGroup
	if front := k.front.server; front != nil {
		retiring.Go(func() { front.Retire(timeout) })
	}
	for _, l := range k.open {
		retiring.Go(func() { l.Retire(timeout) })
	}
	done := make(chan struct{})
	go func() {
		retiring.Wait()
		// This closes the idle connections to the instances.
		for _, id := range k.ids {
			k.dispatcher.Drain(id)
		}
		close(done)
	}()
	return done
}

// holdHandover puts off a handover while requests wait for an instance to start, which a retired loop would not see.
func (k *knative) holdHandover(hold bool) {
	switch {
	case hold && !k.holdsHandover:
		k.holdsHandover = k.c.group.work.tryBegin()
	case !hold && k.holdsHandover:
		k.holdsHandover = false
		k.c.group.work.end()
	}
}

func (k *knative) close() {
	k.holdHandover(false)
	if k.dispatcher != nil {
		k.dispatcher.Shut()
	}
	k.listeners.close()
}
