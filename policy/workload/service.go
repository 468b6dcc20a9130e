package workload

import (
	"slices"
	"time"
)

// A Service decides where each request to a Knative Service goes, and when an
// instance starts, freezes and stops. Each method takes one event, and returns
// orders that are good until the next call.
type Service struct {
	// serving takes the requests. latest, if it is another, is on trial.
	serving, latest *deployedRevision
	trialBegan      time.Time
	trialFailed     bool
	shut            bool
	// shared is set while the instances may have requests that this Service has not granted.
	shared bool

	instances []*serviceInstance
	lastID    InstanceID
	queue     []RequestID

	now, wakeAt time.Time
	orders      []ServiceOrder
}

// ServiceRevision is one version of a Service, with its limits.
type ServiceRevision struct {
	Name string
	// Concurrency is the most requests that an instance is given at once. Target,
	// which is no greater, is how many it should have before another starts.
	Concurrency, Target int
	// InitialScale instances must be ready at once for the revision to pass its trial.
	MinScale, MaxScale, InitialScale int
	QueueDepth                       int
	// FreezeAfter, unless 0, and StopAfter are times without a request. The last instance has LastStopAfter.
	FreezeAfter, StopAfter, LastStopAfter time.Duration
	ProgressDeadline                      time.Duration
	// Exclusive is set if IsExclusive holds for the revision's storage.
	Exclusive bool
}

type deployedRevision struct {
	ServiceRevision
	// losses counts the instances that ended unasked since one last became ready.
	losses       int
	noStartUntil time.Time
}

// An InstanceID names a pod of a Service.
type InstanceID int

// A RequestID names a request. The caller chooses it.
type RequestID uint64

// A ServiceVerb is what a ServiceOrder asks for.
type ServiceVerb int

// The verbs of a ServiceOrder.
const (
	// Grant sends Request to Instance. Finished must follow.
	Grant ServiceVerb = iota
	// RefuseFull and RefuseDown turn Request away: the queue is full, or no revision will answer.
	RefuseFull
	RefuseDown
	// StartInstance starts a pod of Revision, to be known as Instance.
	StartInstance
	// FreezeInstance needs one Thawed: when the freeze has ended or failed, for any cause.
	FreezeInstance
	ThawInstance
	// StopInstance begins a stop. The pod may be told only at the Drained that follows.
	StopInstance
	Drained
	// Promote and FailRevision end the trial of Revision.
	Promote
	FailRevision
)

// A ServiceOrder is something for the caller to do.
type ServiceOrder struct {
	Verb     ServiceVerb
	Instance InstanceID
	Request  RequestID
	Revision string
}

type warmth int

const (
	awake warmth = iota
	frozen
	thawing
)

type serviceInstance struct {
	id                       InstanceID
	revision                 string
	ready, stopping, drained bool
	warmth                   warmth
	requests                 int
	idleSince                time.Time
	// noFreezeUntil spaces the tries at a pod that will not stay frozen.
	noFreezeUntil time.Time
}

// NewService begins with no instance. serving is the revision that an earlier
// controller had promoted, or nil. Adopt and Deploy come next, in that order.
func NewService(serving *ServiceRevision) *Service {
	if serving == nil {
		return &Service{}
	}
	return &Service{serving: &deployedRevision{ServiceRevision: *serving}}
}

// Adopt takes in a pod that is running already.
func (s *Service) Adopt(now time.Time, revision string) InstanceID {
	s.lastID++
	s.instances = append(s.instances, &serviceInstance{id: s.lastID, revision: revision, idleSince: now})
	return s.lastID
}

// Deploy puts a revision on trial, unless it is serving or on trial already.
func (s *Service) Deploy(now time.Time, revision ServiceRevision) []ServiceOrder {
	s.begin(now)
	if s.serving != nil && s.serving.Name == revision.Name {
		s.latest = s.serving
	} else if s.latest == nil || s.latest.Name != revision.Name || s.trialFailed {
		s.latest, s.trialBegan = &deployedRevision{}, now
	}
	s.latest.ServiceRevision, s.trialFailed = revision, false
	return s.settle()
}

// Arrived takes a request. It is granted or refused, now or later, unless it is Abandoned first.
func (s *Service) Arrived(now time.Time, request RequestID) []ServiceOrder {
	s.begin(now)
	s.queue = append(s.queue, request)
	s.settle()
	if len(s.queue) > s.latest.QueueDepth {
		s.queue = s.queue[:len(s.queue)-1]
		s.order(ServiceOrder{Verb: RefuseFull, Request: request})
	}
	return s.orders
}

// Abandoned takes a request out of the queue.
func (s *Service) Abandoned(now time.Time, request RequestID) []ServiceOrder {
	s.begin(now)
	s.queue = slices.DeleteFunc(s.queue, func(queued RequestID) bool { return queued == request })
	return s.settle()
}

// Finished ends one granted request.
func (s *Service) Finished(now time.Time, id InstanceID) []ServiceOrder {
	return s.change(now, id, func(i *serviceInstance) { i.requests, i.idleSince = i.requests-1, now })
}

// SetReady follows an instance's readiness.
func (s *Service) SetReady(now time.Time, id InstanceID, ready bool) []ServiceOrder {
	return s.change(now, id, func(i *serviceInstance) {
		if ready && !i.ready {
			i.idleSince, s.revisionOf(i).losses = now, 0
		}
		i.ready = ready
	})
}

// refreezeDelay follows a freeze that the pod itself ended or refused.
const refreezeDelay = time.Second

// Thawed answers a FreezeInstance.
func (s *Service) Thawed(now time.Time, id InstanceID) []ServiceOrder {
	return s.change(now, id, func(i *serviceInstance) {
		if i.warmth == frozen {
			i.noFreezeUntil = now.Add(refreezeDelay)
		}
		i.warmth = awake
	})
}

// Retire takes an instance that something else wants stopped. Drained follows.
func (s *Service) Retire(now time.Time, id InstanceID) []ServiceOrder {
	return s.change(now, id, func(i *serviceInstance) { i.stopping = true })
}

const firstReplacementDelay, lastReplacementDelay = 100 * time.Millisecond, 30 * time.Second

// Ended forgets an instance.
func (s *Service) Ended(now time.Time, id InstanceID) []ServiceOrder {
	return s.change(now, id, func(i *serviceInstance) {
		if r := s.revisionOf(i); !i.stopping {
			if r.losses > 0 {
				r.noStartUntil = now.Add(min(firstReplacementDelay<<min(r.losses-1, 16), lastReplacementDelay))
			}
			r.losses++
		}
		s.instances = slices.DeleteFunc(s.instances, func(other *serviceInstance) bool { return other == i })
	})
}

// Shut refuses all further requests, and starts nothing more.
func (s *Service) Shut(now time.Time) []ServiceOrder {
	s.begin(now)
	s.shut = true
	return s.settle()
}

// SetShared says whether another Service also sends requests to the instances, as while one controller hands over
// to the next. For that time no instance counts as idle, or stays frozen.
func (s *Service) SetShared(now time.Time, shared bool) []ServiceOrder {
	s.begin(now)
	s.shared = shared
	if s.latest == nil {
		// Nothing is decided before the first Deploy.
		return nil
	}
	for _, i := range s.instances {
		i.idleSince = now
		s.thaw(i)
	}
	return s.settle()
}

// Tick lets time pass. It is due at WakeAt.
func (s *Service) Tick(now time.Time) []ServiceOrder {
	s.begin(now)
	return s.settle()
}

// WakeAt returns when Tick is due, or zero if nothing waits for the clock.
func (s *Service) WakeAt() time.Time { return s.wakeAt }

// ServiceStatus counts what a Service holds. An instance that is stopping is in none of the counts.
type ServiceStatus struct {
	// Serving names a revision, or is empty.
	Serving              string
	OnTrial, TrialFailed bool
	// Ready includes Frozen.
	Instances, Ready, Frozen int
	InFlight, Queued         int
}

// Status describes the present.
func (s *Service) Status() ServiceStatus {
	status := ServiceStatus{OnTrial: s.onTrial(), TrialFailed: s.trialFailed, Queued: len(s.queue)}
	if s.serving != nil {
		status.Serving = s.serving.Name
	}
	for _, i := range s.instances {
		status.InFlight += i.requests
		if i.stopping {
			continue
		}
		status.Instances++
		if i.ready {
			status.Ready++
		}
		if i.ready && i.warmth == frozen {
			status.Frozen++
		}
	}
	return status
}

func (s *Service) begin(now time.Time) { s.now, s.orders = now, s.orders[:0] }

func (s *Service) order(o ServiceOrder) { s.orders = append(s.orders, o) }

// change applies an event to an instance, unless that has ended, and returns the orders that follow.
func (s *Service) change(now time.Time, id InstanceID, apply func(*serviceInstance)) []ServiceOrder {
	s.begin(now)
	if at := slices.IndexFunc(s.instances, func(i *serviceInstance) bool { return i.id == id }); at >= 0 {
		apply(s.instances[at])
	}
	return s.settle()
}

// revisionOf returns an instance's revision, or a blank one if the instance is stopping.
func (s *Service) revisionOf(i *serviceInstance) *deployedRevision {
	for _, r := range []*deployedRevision{s.serving, s.latest} {
		if i.isOf(r) {
			return r
		}
	}
	return &deployedRevision{}
}
