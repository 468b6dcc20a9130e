package controller

import (
	"slices"

	"podinit/controller/internal/balance"
	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
)

// balancers spread the clients of a workload's published ports over its ready pods.
type balancers struct {
	c     *controller
	ports []balanced
	// servesUnready has the pods that are not ready take the clients while none is.
	servesUnready bool
}

type balanced struct {
	manifest.Published
	*balance.Balancer
}

// configure opens the ports that are new, and closes those that are no longer wanted.
func (r *balancers) configure(d *desired) error {
	var next, added []balanced
	for _, port := range d.Ports() {
		// A socket stays open for as long as its address is wanted.
		if i := slices.IndexFunc(r.ports, func(b balanced) bool { return b.Address() == port.Address() }); i >= 0 {
			next = append(next, balanced{port, r.ports[i].Balancer})
			continue
		}
		fd, err := r.c.bind(port)
		var b *balance.Balancer
		if err == nil {
			b, err = balance.New(fd, port.Protocol == "UDP", r.c.portLimits(len(d.Ports())))
		}
		if err != nil {
			r.c.unbind(port.Address())
			for _, b := range added {
				r.c.unbind(b.Address())
				b.Close()
			}
			return err
		}
		next, added = append(next, balanced{port, b}), append(added, balanced{port, b})
	}
	for _, old := range r.ports {
		i := slices.IndexFunc(next, func(b balanced) bool { return b.Balancer == old.Balancer })
		if i < 0 {
			r.c.unbind(old.Address())
			old.Close()
			continue
		}
		for _, p := range r.c.pods() {
			if r.portIn(p, old.Published) != r.portIn(p, next[i].Published) {
				old.Remove(p.Name, r.c.grace(p))
			}
		}
	}
	r.ports = next
	return nil
}

// portIn returns the pod's port that a published one leads to. Each revision says that for the hostPorts
// of its own template.
func (r *balancers) portIn(p *pod, port manifest.Published) int {
	sample := r.c.sample(p.Revision)
	isFlag := slices.ContainsFunc(r.c.desired.Settings.Publish, hasAddress(port.Address()))
	for _, own := range sample.Workload().Ports {
		if own.Selector == nil && own.Address() == port.Address() && !isFlag {
			port = own
		}
	}
	if r.c.traits().hasOrdinals {
		sample = workloads.AsOrdinal(sample, r.c.bareName(), p.Index)
	}
	return port.In(sample)
}

// follow brings the balancers in line with the pods, and then carries out the plan.
func (r *balancers) follow(plan workload.Plan) {
	defer r.c.portLimits(len(r.ports))
	anyWillDo := r.servesUnready && !slices.ContainsFunc(r.c.live, func(p *pod) bool { return p.Ready && !p.Stopping })
	for _, b := range r.ports {
		for _, p := range r.c.pods() {
			if serves := p.Ready || anyWillDo && p.Begun && !p.isSilent; !serves || p.Stopping {
				b.Remove(p.Name, r.c.grace(p))
			} else if port := r.portIn(p, b.Published); port != 0 {
				b.Add(p.Name, r.c.dialerOf(p), port)
			}
		}
	}
	for _, p := range r.c.pods() {
		if slices.Contains(plan.Stop, p.Name) {
			r.c.stop(p)
		}
	}
	for _, start := range plan.Start {
		r.c.start(r.c.revision(start.Revision), start.Index).failures = start.Failures
	}
}

func (r *balancers) drain(p *pod) <-chan struct{} {
	var each []<-chan struct{}
	for _, b := range r.ports {
		each = append(each, b.Remove(p.Name, r.c.grace(p)))
	}
	return allOf(each...)
}

// allOf returns a channel that is closed once all of these are. It leaves out any that is nil, and is nil if all are.
func allOf(each ...<-chan struct{}) <-chan struct{} {
	each = slices.DeleteFunc(each, func(one <-chan struct{}) bool { return one == nil })
	if len(each) == 0 {
		return nil
	}
	all := make(chan struct{})
	go func() {
		for _, drained := range each {
			<-drained
		}
		close(all)
	}()
	return all
}

func (r *balancers) retire() { r.close() }

func (r *balancers) close() {
	for _, b := range r.ports {
		b.Close()
	}
}
