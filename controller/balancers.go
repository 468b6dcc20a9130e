package controller

import (
	"fmt"
	"slices"
	"time"

	"podinit/controller/internal/balance"
	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
	"podinit/stage0"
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
	// shared is set for a Service's port, which other workloads may serve too.
	shared *servicePort
}

// openPort binds a port. The result has no balancer if the port is optional, and cannot be had.
func (r *balancers) openPort(port manifest.Published, count int) (opened balanced, err error) {
	c, limits := r.c, r.c.portLimits(count)
	opened.Published = port
	if port.Selector != nil {
		opened.shared, err = c.group.openServicePort(manifest.ParseKey(c.name).Namespace, port, r.bindForService)
		if err == nil {
			opened.Balancer = opened.shared.balancer
		} else if port.Optional {
			// Off the namespace's network, nothing else leads to the pods.
			if !stage0.IsShared(c.desired.Settings.Network) {
				c.reporter.warn(fmt.Errorf("%w, so service/%s is not published there", err, port.Service))
			}
			return opened, nil
		}
		return opened, err
	}
	fd, err := c.bind(port)
	if err == nil {
		opened.Balancer, err = balance.New(fd, port.Protocol == "UDP", limits)
	}
	if err != nil {
		c.unbind(port.Address())
	}
	return opened, err
}

// bindForService binds a port, unless it has been taken over from the controller of an earlier release.
func (r *balancers) bindForService(port manifest.Published) (int, error) {
	if fd, found := r.c.group.parent.Take(r.c.keptPort(port.Address())); found {
		r.c.unbind(port.Address())
		return fd, nil
	}
	return r.c.bindAnew(port)
}

// release gives up a port for good.
func (r *balancers) release(b balanced) {
	if b.shared == nil {
		r.c.unbind(b.Address())
		b.Close()
		return
	}
	for _, p := range r.c.pods() {
		b.Remove(p.Name, r.c.grace(p))
	}
	r.c.group.releaseServicePort(b.shared)
}

// indexOf returns the index of the port that is open at that address, or -1.
func (r *balancers) indexOf(address string) int {
	return slices.IndexFunc(r.ports, func(b balanced) bool { return b.Address() == address && b.isOpen() })
}

// unpublished lists the addresses of the workload's optional ports that the host has had no room for.
func (c *controller) unpublished() (addresses []string) {
	kind, balances := c.kind.(interface{ indexOf(address string) int })
	for _, port := range c.desired.Ports() {
		if port.Optional && balances && kind.indexOf(port.Address()) < 0 {
			addresses = append(addresses, port.Address())
		}
	}
	return addresses
}

func (b balanced) isOpen() bool { return b.shared == nil || !b.shared.closed.Load() }

// configure opens the ports that are new, and closes those that are no longer wanted.
func (r *balancers) configure(d *desired) error {
	var next, added []balanced
	for _, port := range d.Ports() {
		// A socket stays open for as long as its address is wanted.
		if i := r.indexOf(port.Address()); i >= 0 {
			kept := r.ports[i]
			kept.Published = port
			if kept.shared != nil {
				r.c.group.reassign(kept.shared, port)
			}
			next = append(next, kept)
			continue
		}
		opened, err := r.openPort(port, len(d.Ports()))
		if err != nil {
			for _, b := range added {
				r.release(b)
			}
			return err
		}
		if opened.Balancer != nil {
			next, added = append(next, opened), append(added, opened)
		}
	}
	for _, b := range next {
		b.SetAffinity(time.Duration(b.AffinitySeconds) * time.Second)
	}
	for _, old := range r.ports {
		i := slices.IndexFunc(next, func(b balanced) bool { return b.Balancer == old.Balancer })
		if i < 0 {
			r.release(old)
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
			if serves := p.Ready || (anyWillDo || b.NotReady) && p.Begun && !p.isSilent; !serves || p.Stopping {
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

// retire leaves the sockets with the parent.
func (r *balancers) retire() <-chan struct{} {
	for _, b := range r.ports {
		b.Close()
	}
	var each []<-chan struct{}
	for _, p := range r.c.live {
		each = append(each, r.drain(p))
	}
	return allOf(each...)
}

func (r *balancers) close() {
	for _, b := range r.ports {
		r.release(b)
	}
	r.ports = nil
}
