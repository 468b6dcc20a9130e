// Package activator is the proxy before a Knative Service. It holds each request
// until the policy gives it an instance, and carries out the policy's orders.
package activator

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"podinit/policy/workload"
)

// A Pod is the way into one instance.
type Pod interface {
	DialTCP(client netip.Addr, port int) (*net.TCPConn, error)
	// Freeze lasts until ctx ends or the pod ends it, and returns after the thaw.
	Freeze(ctx context.Context) error
}

// A Revision is one version of the Service.
type Revision struct {
	workload.ServiceRevision
	Port int
	// Protocol is "http1", "h2c", or empty to ask the container.
	Protocol string
	// Timeout bounds the wait for an instance, and ResponseStartTimeout the wait
	// for its answer to begin. IdleTimeout, unless 0, bounds a silence after that.
	Timeout, ResponseStartTimeout, IdleTimeout time.Duration
}

// A Dispatcher runs the policy. Any goroutine may call it, and no method blocks.
type Dispatcher struct {
	// poke tells the controller that it has orders.
	poke func()
	// stallTimeout is how long a client may take no data.
	stallTimeout time.Duration

	mu        sync.Mutex
	policy    *workload.Service
	revisions map[string]*Revision
	instances map[workload.InstanceID]*instance
	orders    []workload.ServiceOrder
	// queueTimeout is how long a request may wait for an instance.
	queueTimeout time.Duration

	lastRequest workload.RequestID
	queued      map[workload.RequestID]chan<- verdict
	// latest is the verdict on lastRequest, if it has never been in queued.
	latest verdict

	timer *time.Timer
	// timerAt is zero unless the timer is set.
	timerAt time.Time
}

type instance struct {
	id       workload.InstanceID
	revision *Revision
	// upstream is set once the pod has first been ready.
	upstream *upstream
	ready    bool
	// detecting is set while the container is asked for its protocol.
	detecting bool
	thaw      context.CancelFunc
	drained   chan struct{}
}

// finish follows the instance's last request, and again its end.
func (i *instance) finish() {
	select {
	case <-i.drained:
	default:
		close(i.drained)
	}
	if i.upstream != nil {
		i.upstream.closeIdle()
	}
}

// A verdict has an instance or an error, once it is made.
type verdict struct {
	instance *instance
	err      error
}

var (
	errQueueFull = errors.New("too many requests are waiting for an instance")
	errDown      = errors.New("the service has no revision that can answer")
	errNoTurn    = errors.New("no instance became free within the service's timeout")
)

// NewDispatcher takes the revision that an earlier controller had promoted, or
// nil. Adopt and Deploy must come before any request.
func NewDispatcher(serving *Revision, poke func()) *Dispatcher {
	d := &Dispatcher{
		poke:         poke,
		stallTimeout: idleTimeout,
		policy:       workload.NewService(nil),
		revisions:    map[string]*Revision{},
		instances:    map[workload.InstanceID]*instance{},
		queued:       map[workload.RequestID]chan<- verdict{},
	}
	if serving != nil {
		d.policy = workload.NewService(&serving.ServiceRevision)
		d.revisions[serving.Name] = serving
		d.queueTimeout = serving.Timeout
	}
	d.timer = time.AfterFunc(time.Hour, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.timerAt = time.Time{}
		d.obey(d.policy.Tick(time.Now()))
	})
	d.timer.Stop()
	return d
}

// Adopt takes in a pod that is running already.
func (d *Dispatcher) Adopt(revision string) workload.InstanceID {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := d.policy.Adopt(time.Now(), revision)
	d.instances[id] = &instance{
		id:       id,
		revision: &Revision{ServiceRevision: workload.ServiceRevision{Name: revision}},
		drained:  make(chan struct{}),
	}
	return id
}

// Deploy puts a revision on trial.
func (d *Dispatcher) Deploy(revision *Revision) {
	d.mu.Lock()
	defer d.mu.Unlock()
	serving := d.policy.Status().Serving
	for name := range d.revisions {
		if name != serving && name != revision.Name {
			delete(d.revisions, name)
		}
	}
	if d.revisions[revision.Name] == nil {
		d.revisions[revision.Name] = revision
	}
	if serving == "" {
		d.queueTimeout = revision.Timeout
	}
	d.obey(d.policy.Deploy(time.Now(), revision.ServiceRevision))
}

// SetReady follows a pod's readiness.
func (d *Dispatcher) SetReady(id workload.InstanceID, pod Pod, ready bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := d.instances[id]
	if i == nil || i.ready == ready || d.revisions[i.revision.Name] == nil {
		return
	}
	i.ready = ready
	if i.upstream == nil {
		i.revision = d.revisions[i.revision.Name]
	}
	if i.upstream == nil && i.revision.Protocol == "" && !i.detecting {
		i.detecting = true
		go d.detect(i, pod, i.revision.Port)
	} else if !i.detecting {
		d.offer(i, pod)
	}
}

func (d *Dispatcher) offer(i *instance, pod Pod) {
	if i.upstream == nil {
		i.upstream = newUpstream(pod, *i.revision)
	}
	d.obey(d.policy.SetReady(time.Now(), i.id, i.ready))
}

// Drain takes an instance out of service. The channel is closed when it has no request and is thawed, or has ended.
func (d *Dispatcher) Drain(id workload.InstanceID) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := d.instances[id]
	if i == nil {
		return nil
	}
	d.obey(d.policy.Retire(time.Now(), id))
	return i.drained
}

// Ended forgets an instance.
func (d *Dispatcher) Ended(id workload.InstanceID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := d.instances[id]; i != nil {
		i.finish()
	}
	delete(d.instances, id)
	d.obey(d.policy.Ended(time.Now(), id))
}

// Shut turns away all further requests.
func (d *Dispatcher) Shut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.obey(d.policy.Shut(time.Now()))
}

// TakeOrders hands over the orders that are for the controller: to start and stop
// pods, and to record the end of a trial.
func (d *Dispatcher) TakeOrders() (orders []workload.ServiceOrder) {
	d.mu.Lock()
	defer d.mu.Unlock()
	orders, d.orders = d.orders, nil
	return orders
}

// Status describes the present.
func (d *Dispatcher) Status() workload.ServiceStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.policy.Status()
}

func (d *Dispatcher) obey(orders []workload.ServiceOrder) {
	for _, order := range orders {
		switch i := d.instances[order.Instance]; order.Verb {
		case workload.Grant:
			d.decide(order.Request, verdict{instance: i})
		case workload.RefuseFull:
			d.decide(order.Request, verdict{err: errQueueFull})
		case workload.RefuseDown:
			d.decide(order.Request, verdict{err: errDown})
		case workload.FreezeInstance:
			d.freeze(i)
		case workload.ThawInstance:
			i.thaw()
		case workload.Drained:
			i.finish()
		case workload.StartInstance:
			d.instances[order.Instance] = &instance{
				id:       order.Instance,
				revision: d.revisions[order.Revision],
				drained:  make(chan struct{}),
			}
			d.delegate(order)
		case workload.Promote:
			d.queueTimeout = d.revisions[order.Revision].Timeout
			d.delegate(order)
		default:
			d.delegate(order)
		}
	}
	// Each request puts off the next freeze. An early tick costs less than moving the timer for each.
	if at := d.policy.WakeAt(); !at.IsZero() && (d.timerAt.IsZero() || at.Before(d.timerAt)) {
		d.timerAt = at
		d.timer.Reset(time.Until(at))
	}
}

func (d *Dispatcher) delegate(order workload.ServiceOrder) {
	d.orders = append(d.orders, order)
	d.poke()
}

func (d *Dispatcher) decide(request workload.RequestID, v verdict) {
	if waiter := d.queued[request]; waiter != nil {
		delete(d.queued, request)
		waiter <- v
	} else {
		d.latest = v
	}
}

func (d *Dispatcher) freeze(i *instance) {
	ctx, thaw := context.WithCancel(context.Background())
	i.thaw = thaw
	// The app's idle timers would all fire at the thaw, just as a request is sent.
	i.upstream.closeIdle()
	go func() {
		defer thaw()
		// A pod that cannot be frozen only goes on running.
		_ = i.upstream.pod.Freeze(ctx)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.obey(d.policy.Thawed(time.Now(), i.id))
	}()
}

// A ticket is a request's verdict, or else its place in the queue.
type ticket struct {
	verdict
	id       workload.RequestID
	turn     <-chan verdict
	deadline time.Time
}

// arrive counts a request that came at since. It does not wait, and await must follow unless it gives an instance.
func (d *Dispatcher) arrive(since time.Time) ticket {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, deadline := time.Now(), since.Add(d.queueTimeout)
	if now.After(deadline) {
		return ticket{verdict: verdict{err: errNoTurn}}
	}
	d.lastRequest++
	id := d.lastRequest
	d.latest = verdict{}
	d.obey(d.policy.Arrived(now, id))
	if d.latest != (verdict{}) {
		return ticket{verdict: d.latest}
	}
	turn := make(chan verdict, 1)
	d.queued[id] = turn
	return ticket{id: id, turn: turn, deadline: deadline}
}

// await waits for the ticket's instance, which the caller must release.
func (d *Dispatcher) await(ctx context.Context, t ticket) (*instance, error) {
	if t.turn == nil {
		return t.instance, t.err
	}
	timer := time.NewTimer(time.Until(t.deadline))
	defer timer.Stop()
	select {
	case v := <-t.turn:
		return v.instance, v.err
	case <-ctx.Done():
	case <-timer.C:
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queued[t.id] == nil {
		v := <-t.turn
		return v.instance, v.err
	}
	delete(d.queued, t.id)
	d.obey(d.policy.Abandoned(time.Now(), t.id))
	return nil, cmp.Or(ctx.Err(), errNoTurn)
}

func (d *Dispatcher) release(i *instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.obey(d.policy.Finished(time.Now(), i.id))
}
