package controller

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/balance"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// keptServicePorts starts the names under which the parent keeps the Services' ports on the host.
const keptServicePorts = "service/"

// servicePorts are the ports that a group's Services have on the host. A Service may select the pods of several
// workloads, and lone ones. Each of those puts its own pods in the one balancer.
type servicePorts struct {
	// opening is held across a bind, so that two users of a Service do not both make one.
	opening sync.Mutex
	mu      sync.Mutex
	open    []*servicePort
}

type servicePort struct {
	manifest.Published
	namespace string
	balancer  *balance.Balancer
	// users is guarded by the mu of its servicePorts.
	users  int
	closed atomic.Bool
}

func (p *servicePort) keptName() string { return keptServicePorts + p.Service + "/" + p.Address() }

// openServicePort returns the port for one more user. It calls bind unless the Service has the port already.
func (g *group) openServicePort(
	namespace string, port manifest.Published, bind func(manifest.Published) (int, error),
) (*servicePort, error) {
	s := &g.servicePorts
	s.opening.Lock()
	defer s.opening.Unlock()
	if open := s.share(namespace, port); open != nil {
		return open, nil
	}
	opened := &servicePort{Published: port, namespace: namespace, users: 1}
	fd, found := g.parent.Take(opened.keptName())
	var err error
	if !found {
		fd, err = bind(port)
		if err != nil {
			return nil, err
		}
		if err := g.parent.Keep(opened.keptName(), fd); err != nil {
			_ = unix.Close(fd)
			return nil, err
		}
	}
	opened.balancer, err = balance.New(fd, port.Protocol == "UDP", g.limits)
	if err != nil {
		g.parent.Drop(opened.keptName())
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, opened)
	return opened, nil
}

func (s *servicePorts) share(namespace string, port manifest.Published) *servicePort {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.open {
		if open.namespace == namespace && open.Service == port.Service && open.Address() == port.Address() {
			open.users++
			return open
		}
	}
	return nil
}

// reassign notes that an open port is now another Service's, or has other settings.
func (g *group) reassign(open *servicePort, port manifest.Published) {
	s := &g.servicePorts
	s.mu.Lock()
	defer s.mu.Unlock()
	before := open.keptName()
	open.Published = port
	if before == open.keptName() {
		return
	}
	if fd, found := g.parent.Take(before); found {
		_ = g.parent.Keep(open.keptName(), fd)
		_ = unix.Close(fd)
		g.parent.Drop(before)
	}
}

// releaseServicePort closes the port once it has no user.
func (g *group) releaseServicePort(port *servicePort) {
	g.closeServicePorts(func(open *servicePort) bool {
		if open == port {
			open.users--
		}
		return open.users == 0
	})
}

func (g *group) closeServicePorts(chosen func(*servicePort) bool) (closedAny bool) {
	s := &g.servicePorts
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = slices.DeleteFunc(s.open, func(open *servicePort) bool {
		if !chosen(open) {
			return false
		}
		open.closed.Store(true)
		g.parent.Drop(open.keptName())
		open.balancer.Close()
		closedAny = true
		return true
	})
	return closedAny
}

// bindPort binds a port of the host. A ClusterIP's port on loopback gives way to one that the user has asked for.
func (g *group) bindPort(root string, port manifest.Published) (fd int, err error) {
	fd, err = pods.BindPort(root, port)
	givesWay := func(open *servicePort) bool { return open.Optional && overlap(open.Published, port) }
	if errors.Is(err, unix.EADDRINUSE) && !port.Optional && g.closeServicePorts(givesWay) {
		return pods.BindPort(root, port)
	}
	return fd, err
}
