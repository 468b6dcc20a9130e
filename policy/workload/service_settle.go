package workload

import (
	"slices"
	"time"
)

// settle orders all that the present state calls for.
func (s *Service) settle() []ServiceOrder {
	s.wakeAt = time.Time{}
	if s.onTrial() {
		s.judgeTrial()
	}
	// In a stop-first trial the serving revision has no instance, and requests wait in the queue.
	serves := s.serving != nil && (!s.onTrial() || !s.stopsFirst())
	for _, i := range s.instances {
		wanted := serves && i.isOf(s.serving) || s.onTrial() && i.isOf(s.latest)
		if !i.stopping && !wanted {
			s.stop(i)
		}
	}
	if s.shut || s.serving == nil && s.trialFailed {
		for _, request := range s.queue {
			s.order(ServiceOrder{Verb: RefuseDown, Request: request})
		}
		s.queue = nil
	} else if serves {
		s.serve()
	}
	for _, i := range s.instances {
		if !i.stopping || i.drained {
			continue
		}
		s.thaw(i)
		if i.requests == 0 && i.warmth == awake {
			i.drained = true
			s.order(ServiceOrder{Verb: Drained, Instance: i.id})
		}
	}
	return s.orders
}

func (i *serviceInstance) isOf(r *deployedRevision) bool {
	return r != nil && i.revision == r.Name && !i.stopping
}

func (s *Service) onTrial() bool { return s.latest != s.serving && !s.trialFailed && !s.shut }

// isDue reports whether a time has come, and if not asks to be woken then.
func (s *Service) isDue(at time.Time) bool {
	if !s.now.Before(at) {
		return true
	}
	if s.wakeAt.IsZero() || at.Before(s.wakeAt) {
		s.wakeAt = at
	}
	return false
}

func (s *Service) count(r *deployedRevision) (live, ready, requests int) {
	for _, i := range s.instances {
		if i.isOf(r) {
			live, requests = live+1, requests+i.requests
			if i.ready {
				ready++
			}
		}
	}
	return live, ready, requests
}

// judgeTrial promotes the latest revision once enough of its instances are ready, or fails it at its
// deadline.
func (s *Service) judgeTrial() {
	r := s.latest
	live, ready, _ := s.count(r)
	wanted := min(max(r.InitialScale, r.MinScale), r.MaxScale)
	switch {
	case ready >= wanted:
		s.serving = r
		s.order(ServiceOrder{Verb: Promote, Revision: r.Name})
	case s.isDue(s.trialBegan.Add(r.ProgressDeadline)):
		s.trialFailed = true
		s.order(ServiceOrder{Verb: FailRevision, Revision: r.Name})
	default:
		s.start(r, wanted-live)
	}
}

func (s *Service) start(r *deployedRevision, count int) {
	if count <= 0 || s.isBlocked(r) || !s.isDue(r.noStartUntil) {
		return
	}
	for range count {
		s.order(ServiceOrder{Verb: StartInstance, Instance: s.Adopt(s.now, r.Name), Revision: r.Name})
	}
}

func (s *Service) stop(i *serviceInstance) {
	i.stopping = true
	s.order(ServiceOrder{Verb: StopInstance, Instance: i.id})
}

func (s *Service) thaw(i *serviceInstance) {
	if i.warmth == frozen {
		i.warmth = thawing
		s.order(ServiceOrder{Verb: ThawInstance, Instance: i.id})
	}
}

// serve scales the serving revision to the load, and grants the queued requests that there is room for.
func (s *Service) serve() {
	r := s.serving
	live, _, inFlight := s.count(r)
	load := inFlight + len(s.queue)
	wanted := min(max((load+r.Target-1)/r.Target, r.MinScale), r.MaxScale)
	s.start(r, wanted-live)
	s.wake(min(load, wanted))
	granted := 0
	for ; granted < len(s.queue); granted++ {
		to := s.choose(wanted)
		if to == nil {
			break
		}
		to.requests++
		s.order(ServiceOrder{Verb: Grant, Instance: to.id, Request: s.queue[granted]})
	}
	s.queue = slices.Delete(s.queue, 0, granted)
	s.rest(live, wanted, min(load, wanted))
}

// countAwake counts the instances that take requests, or will once they have thawed.
func (s *Service) countAwake() (count int) {
	for _, i := range s.instances {
		if i.isOf(s.serving) && i.ready && i.warmth != frozen {
			count++
		}
	}
	return count
}

// wake thaws instances until that many can take requests.
func (s *Service) wake(wanted int) {
	wanted -= s.countAwake()
	for _, i := range s.instances {
		if wanted > 0 && i.isOf(s.serving) && i.ready && i.warmth == frozen {
			s.thaw(i)
			wanted--
		}
	}
}

// choose spreads requests over the oldest instances that the load needs, so that the others fall idle.
func (s *Service) choose(wanted int) (best *serviceInstance) {
	for _, i := range s.instances {
		if wanted <= 0 && best != nil {
			break
		} else if !i.isOf(s.serving) || !i.ready || i.warmth != awake {
			continue
		}
		wanted--
		if i.requests < s.serving.Concurrency && (best == nil || i.requests < best.requests) {
			best = i
		}
	}
	return best
}

// rest freezes and stops idle instances, the newest first. It freezes none that wake would thaw again.
func (s *Service) rest(live, wanted, wantedAwake int) {
	r, surplus := s.serving, s.countAwake()-wantedAwake
	for _, i := range slices.Backward(s.instances) {
		if !i.isOf(r) {
			continue
		}
		idle, stopAfter := i.requests == 0 && len(s.queue) == 0 && !s.shared, r.StopAfter
		if live == 1 {
			stopAfter = r.LastStopAfter
		}
		mayFreeze := idle && i.ready && i.warmth == awake && surplus > 0 && r.FreezeAfter > 0
		switch {
		case live > r.MaxScale, idle && live > wanted && s.isDue(i.idleSince.Add(stopAfter)):
			s.stop(i)
			live, surplus = live-1, s.countAwake()-wantedAwake
		case mayFreeze && s.isDue(i.idleSince.Add(r.FreezeAfter)) && s.isDue(i.noFreezeUntil):
			i.warmth = frozen
			surplus--
			s.order(ServiceOrder{Verb: FreezeInstance, Instance: i.id})
		}
	}
}
