// Package topology describes a namespace's network at one moment: its pods, its Services, and who may reach whom.
// It makes no system call. The name server, the firewall and the balancers all work from one Topology.
package topology

import (
	"net/netip"
	"slices"
	"time"

	"podinit/manifest"
)

// A Topology is never changed once it is in use.
type Topology struct {
	Namespace string
	// Subnet holds every address of the network. The name server is at Gateway.
	Subnet  netip.Prefix
	Gateway netip.Addr
	// Host is the address at which pods reach the host. It is invalid while they cannot.
	Host netip.Addr

	// Pods are in the order of their names.
	Pods     []*Pod
	Services []*Service
	Policies []*manifest.NetworkPolicy
	Networks []manifest.NamedNetwork
}

// A Pod is what the network knows of one. Its JSON is stored.
type Pod struct {
	Name        string                `json:"name"`
	Hostname    string                `json:"hostname,omitempty"`
	Subdomain   string                `json:"subdomain,omitempty"`
	Labels      map[string]string     `json:"labels,omitempty"`
	Ports       []manifest.Port       `json:"ports,omitempty"`
	Attachments []manifest.Attachment `json:"attachments"`
	// Upstreams, if set, answer for the pod in place of the host's name servers.
	Upstreams []netip.Addr `json:"upstreams,omitempty"`
	// Private keeps the pod from reaching out, whatever its networks.
	Private bool `json:"private,omitempty"`
	// HostNetwork is set for a pod that Services may select, but that has no link to the network.
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// Lone is set for a pod that belongs to no workload.
	Lone  bool          `json:"lone,omitempty"`
	Grace time.Duration `json:"grace,omitempty"`

	// Link is the index of the pod's interface at the hub, or 0 if it has none.
	Link    int        `json:"link,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
	Ready   bool       `json:"ready,omitempty"`
	// Draining is set once the pod is to get no new connection.
	Draining bool `json:"draining,omitempty"`
}

// A Service is one with its address, which is invalid if it is to have none.
type Service struct {
	*manifest.Service
	Address netip.Addr
	// Behind is set if a proxy serves the address. It stands for the pods behind that, with their one port.
	Behind *Pod
}

// An Endpoint is where a Service's port leads.
type Endpoint struct {
	Pod  *Pod
	Port int
}

// PodAt returns the pod that has the address on the network, or nil.
func (t *Topology) PodAt(address netip.Addr) *Pod {
	for _, pod := range t.Pods {
		if pod.Address == address && !pod.HostNetwork {
			return pod
		}
	}
	return nil
}

// Published lists the pods that the Service gives names to.
func (t *Topology) Published(service *Service) (pods []*Pod) {
	for _, pod := range t.Pods {
		counts := service.PublishNotReadyAddresses || pod.Ready && !pod.Draining
		if counts && pod.Address.IsValid() && service.Selects(pod.Labels) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Endpoints lists where new connections to one of the Service's ports may go.
func (t *Topology) Endpoints(service *Service, port manifest.ServicePort) (endpoints []Endpoint) {
	if service.Behind != nil {
		return []Endpoint{{service.Behind, service.Behind.Ports[0].ContainerPort}}
	}
	for _, pod := range t.Published(service) {
		if number := port.TargetPort.Among(pod.Ports, port.Protocol); number != 0 && !pod.Draining {
			endpoints = append(endpoints, Endpoint{pod, number})
		}
	}
	return endpoints
}

// IsOn reports whether the pod is attached to the network of that name.
func (p *Pod) IsOn(network string) bool {
	return slices.ContainsFunc(p.Attachments, func(a manifest.Attachment) bool { return a.Network == network })
}

// SharesNetworkWith reports whether the two pods have a network in common.
func (p *Pod) SharesNetworkWith(other *Pod) bool {
	return slices.ContainsFunc(p.Attachments, func(a manifest.Attachment) bool { return other.IsOn(a.Network) })
}

// ReachesOut reports whether any of the pod's networks has a way out.
func (t *Topology) ReachesOut(pod *Pod) bool {
	isOpen := func(a manifest.Attachment) bool {
		return !slices.Contains(t.Networks, manifest.NamedNetwork{Name: a.Network, Internal: true})
	}
	return !pod.Private && slices.ContainsFunc(pod.Attachments, isOpen)
}

// NetworksInUse lists the networks that have a pod or are expected to, in order. With the latter, a network's first
// pod and its last change only the firewall's sets, which is much quicker than a change to its rules.
func (t *Topology) NetworksInUse() []string {
	names := []string{manifest.DefaultNetwork}
	for _, network := range t.Networks {
		names = append(names, network.Name)
	}
	for _, pod := range t.Pods {
		for _, attachment := range pod.Attachments {
			names = append(names, attachment.Network)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
