package controller

import (
	"fmt"
	"sync"
	"time"

	"podinit/controller/network"
	"podinit/manifest"
)

// lonePorts publishes on the host the ports of the Services that select lone pods. A workload does that for itself.
type lonePorts struct {
	mu sync.Mutex
	// open is by the Service's name and the port's address.
	open    map[string]*lonePort
	retired bool
}

type lonePort struct {
	// servicePort is nil if the port could not be had. It is tried again when it is next wanted anew.
	*servicePort
	// rotation has each pod's port.
	rotation map[*network.Member]int
}

// followLonePods brings the ports in line with the pods and the Services. It returns the first new clash that matters.
func (n *namespaceController) followLonePods() (clash error) {
	l := &n.network.lonePorts
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired {
		return nil
	}
	next := map[string]*lonePort{}
	members := n.network.Members()
	for _, service := range n.network.Services() {
		for _, port := range hostPortsOf(service) {
			targets := loneTargets(members, service, port)
			if len(targets) == 0 {
				continue
			}
			key := service.Name + "/" + port.Address()
			next[key] = l.open[key]
			if next[key] == nil {
				bind := func(port manifest.Published) (int, error) { return n.bindPort(n.Root, port) }
				opened, err := n.openServicePort(n.Name, port, bind)
				if err != nil && !port.Optional && clash == nil {
					clash = fmt.Errorf("%s is not published: %w", service, err)
				}
				next[key] = &lonePort{servicePort: opened}
			}
			next[key].rotate(port, targets)
		}
	}
	for key, port := range l.open {
		if next[key] == nil && port.servicePort != nil {
			port.rotate(manifest.Published{}, nil)
			n.releaseServicePort(port.servicePort)
		}
	}
	l.open = next
	return clash
}

func hostPortsOf(service *manifest.Service) (all []manifest.Published) {
	for _, port := range service.Ports {
		all = append(all, service.HostPorts(port)...)
	}
	return all
}

// loneTargets gives the port of each lone pod that the Service selects, ready or not.
func loneTargets(members []*network.Member, service *manifest.Service, port manifest.Published) map[*network.Member]int {
	targets := map[*network.Member]int{}
	for _, m := range members {
		pod := m.Pod()
		number := port.Target.Among(pod.Ports, port.Protocol)
		if pod.Lone && !pod.HostNetwork && number != 0 && service.Selects(pod.Labels) {
			targets[m] = number
		}
	}
	return targets
}

func (p *lonePort) rotate(port manifest.Published, targets map[*network.Member]int) {
	if p.servicePort == nil {
		return
	}
	next := map[*network.Member]int{}
	for m, number := range targets {
		if pod := m.Pod(); (pod.Ready || port.NotReady) && !pod.Draining {
			next[m] = number
		}
	}
	for m, number := range p.rotation {
		if next[m] != number {
			p.balancer.Remove(m.Name(), m.Pod().Grace)
		}
	}
	for m, number := range next {
		p.balancer.SetAffinity(time.Duration(port.AffinitySeconds) * time.Second)
		p.balancer.Add(m.Name(), m.Dialer(), number)
	}
	p.rotation = next
}

// retire stops accepting, and leaves the sockets with the parent.
func (l *lonePorts) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retired = true
	for _, port := range l.open {
		if port.servicePort != nil {
			port.balancer.Close()
		}
	}
}
