package controller

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// rebindInterval spaces out the tries at a port that another program took while the workload had no controller.
const rebindInterval = time.Second

// closedPorts are those that an adopted workload should have open, and has not.
type closedPorts struct {
	addresses []string
	// err says why, and is nil when all is open. With no address, it is about the kind's other settings.
	err     error
	retryAt time.Time
}

// without returns a copy of the desired state whose Ports leaves out these addresses.
func (d *desired) without(addresses []string) *desired {
	rest := *d
	rest.withheld = addresses
	return &rest
}

// reopenPorts opens as many of the workload's ports as it can. What it cannot open
// does not keep the workload from running, and is tried again later.
func (c *controller) reopenPorts(now time.Time) {
	closed := &c.closed
	isFirstTry := closed.err == nil
	closed.err = c.kind.configure(c.desired)
	if closed.err == nil {
		if !isFirstTry {
			c.note("adopted", "", "its ports are open again")
		}
		closed.addresses = nil
		return
	}
	if isFirstTry {
		for _, port := range c.desired.Ports() {
			closed.addresses = append(closed.addresses, port.Address())
		}
	}
	for i := len(closed.addresses) - 1; i >= 0; i-- {
		others := slices.Delete(slices.Clone(closed.addresses), i, i+1)
		if c.kind.configure(c.desired.without(others)) == nil {
			closed.addresses = others
		}
	}
	closed.retryAt = now.Add(rebindInterval)
	c.reporter.warn(closed.err)
}

// configure moves the kind from one desired state to the next. A port that is closed
// already stays so and is no error, or else it would block every change.
func (c *controller) configure(old, next *desired) error {
	// A port cannot move to an overlapping address while the workload itself has it open.
	// So the old address is closed first, in a step that leaves out the new one.
	var moved []string
	for _, after := range next.Ports() {
		isOldAddress := func(before manifest.Published) bool {
			return overlap(before, after) && before.Address() != after.Address()
		}
		if slices.ContainsFunc(old.Ports(), isOldAddress) {
			moved = append(moved, after.Address())
		}
	}
	if len(moved) > 0 {
		if err := c.kind.configure(next.without(slices.Concat(c.closed.addresses, moved))); err != nil {
			return err
		}
	}
	c.closed.retryAt = time.Time{}
	return c.kind.configure(next.without(c.closed.addresses))
}

// overlap reports whether the kernel would refuse to bind both ports.
func overlap(a, b manifest.Published) bool {
	first, _ := netip.ParseAddr(a.HostIP)
	second, _ := netip.ParseAddr(b.HostIP)
	isWildcard := func(address netip.Addr) bool { return !address.IsValid() || address.IsUnspecified() }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol &&
		(isWildcard(first) || isWildcard(second) || first.Unmap() == second.Unmap())
}

// bind returns the socket of a published port, which the parent keeps until unbind.
func (c *controller) bind(port manifest.Published) (fd int, err error) {
	return c.bindAs(port.Address(), port)
}

// bindAs is bind for a port that goes by another address, as one does that the kernel has chosen.
func (c *controller) bindAs(address string, port manifest.Published) (fd int, err error) {
	if fd, found := c.group.parent.Take(c.keptPort(address)); found {
		return fd, nil
	}
	if fd, err = c.bindAnew(port); err != nil {
		return -1, err
	}
	if err := c.group.parent.Keep(c.keptPort(address), fd); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// unbind has the parent close its copy of a port.
func (c *controller) unbind(address string) { c.group.parent.Drop(c.keptPort(address)) }

// bindAnew binds a port in the host's network, or says who has it.
func (c *controller) bindAnew(port manifest.Published) (fd int, err error) {
	fd, err = c.group.bindPort(c.root, port)
	if !errors.Is(err, unix.EADDRINUSE) {
		return fd, err
	}
	isInTheWay := func(other manifest.Published) bool { return overlap(port, other) }
	for _, own := range c.desired.Ports() {
		if isInTheWay(own) && own.Address() != port.Address() {
			return -1, fmt.Errorf("host ports %s and %s overlap; publish one of them", own.Address(), port.Address())
		}
	}
	all, _ := List(c.root)
	for _, w := range all {
		if w.Name == c.name || !w.Live || w.Ended() || w.desired == nil {
			continue
		}
		if slices.ContainsFunc(w.desired.without(w.progress.ClosedPorts).Ports(), isInTheWay) {
			return -1, fmt.Errorf("host port %s is in use by %s", port.Address(), w.desired.Workload)
		}
	}
	return -1, err
}

// describeClosedPorts keeps a workload that cannot be reached from looking available.
func (c *controller) describeClosedPorts(r *Report) {
	if c.closed.err == nil || c.stopping() || r.ExitCode != nil {
		return
	}
	r.Details = append(r.Details, oneLine(c.closed.err.Error())+"; it is tried again each second")
	if !c.traits().runsToCompletion {
		r.Phase, r.Stalled, r.Settled = "Stalled", "cannot open its ports", false
	}
}
