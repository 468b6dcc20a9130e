package network

import (
	"fmt"
	"maps"
	"slices"

	"podinit/controller/network/internal/topology"
	"podinit/manifest"
)

// A Front is a name whose port 80 a proxy serves, as a Knative Service's does. Its JSON passes to the controller.
type Front struct {
	Name string `json:"name"`
	// Labels and Port are those of the pods behind it. Policies let a client in that they would let reach those.
	Labels map[string]string `json:"labels,omitempty"`
	Port   int               `json:"port"`
}

const frontPort = 80

func frontService(name string) *manifest.Service {
	ports := []manifest.ServicePort{{Name: "http", Protocol: "TCP", Port: frontPort}}
	return &manifest.Service{Name: name, Type: manifest.ClusterIP, Ports: ports}
}

// OpenFront returns the front's listening socket, which is the same for as long as the front stays.
func (n *Network) OpenFront(front Front) (fd int, err error) {
	if err := n.start(); err != nil {
		return -1, err
	}
	n.change(func() {
		n.fronts[front.Name] = &topology.Pod{
			Labels:      front.Labels,
			Ports:       []manifest.Port{{ContainerPort: front.Port}},
			Attachments: []manifest.Attachment{{Network: manifest.DefaultNetwork}},
		}
	})
	if err := n.apply(); err != nil {
		return -1, err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.live == nil {
		return -1, errClosed
	}
	for _, service := range n.current.Load().Services {
		if service.Name == front.Name && service.Behind != nil && service.Address.IsValid() {
			return n.live.listen(keyOf(service, service.Ports[0]))
		}
	}
	return -1, fmt.Errorf("the namespace's network has no address left for %s", front.Name)
}

// Fronts lists the names of the fronts.
func (n *Network) Fronts() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.fronts))
}

// CloseFront takes the name off the network. It does not block.
func (n *Network) CloseFront(name string) {
	n.change(func() { delete(n.fronts, name) })
	n.applySoon()
}
