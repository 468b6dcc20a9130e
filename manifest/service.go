package manifest

import (
	"slices"
	"strconv"
)

// Service is a name on a namespace's network, which leads to the pods that it selects. Its JSON is stored.
type Service struct {
	Name      string      `json:"name"`
	Namespace string      `json:"namespace"`
	Type      ServiceType `json:"type"`
	// Headless is set for `clusterIP: None`. The name then gives the pods' own addresses.
	Headless bool `json:"headless,omitempty"`
	// ExternalName is what a Service of that type is an alias of.
	ExternalName string `json:"externalName,omitempty"`
	// Selector, if empty, selects no pod.
	Selector map[string]string `json:"selector,omitempty"`
	Ports    []ServicePort     `json:"ports,omitempty"`
	// PublishNotReadyAddresses counts every selected pod as ready.
	PublishNotReadyAddresses bool `json:"publishNotReadyAddresses,omitempty"`
	// AffinitySeconds, unless 0, keeps a client with one pod until it has been away for that long.
	AffinitySeconds int `json:"affinitySeconds,omitempty"`
}

// A ServiceType says where a Service can be reached.
type ServiceType string

// The types of Service.
const (
	ClusterIP    ServiceType = "ClusterIP"
	NodePort     ServiceType = "NodePort"
	LoadBalancer ServiceType = "LoadBalancer"
	ExternalName ServiceType = "ExternalName"
)

// Choices lists the types.
func (ServiceType) Choices() []string {
	return []string{string(ClusterIP), string(NodePort), string(LoadBalancer), string(ExternalName)}
}

// ServicePort is one of a Service's ports. Loading fills in its protocol and its target.
type ServicePort struct {
	Name       string   `json:"name,omitempty"`
	Protocol   Protocol `json:"protocol"`
	Port       int      `json:"port"`
	TargetPort PortRef  `json:"targetPort"`
	NodePort   int      `json:"nodePort,omitempty"`
	// AppProtocol, such as "http" or "postgresql", says what is spoken on the port.
	AppProtocol string `json:"appProtocol,omitempty"`
}

// String is as in "service/web".
func (s *Service) String() string { return "service/" + s.Name }

// HasAddress reports whether the Service has an address of its own.
func (s *Service) HasAddress() bool { return !s.Headless && s.Type != ExternalName }

// Selects reports whether the Service leads to pods with these labels.
func (s *Service) Selects(labels map[string]string) bool {
	return s.Type != ExternalName && len(s.Selector) > 0 && HasLabels(labels, s.Selector)
}

// HostPorts lists where one of its ports is published. What a cluster would keep to itself is kept to the host.
func (s *Service) HostPorts(port ServicePort) (all []Published) {
	if !s.HasAddress() || port.Protocol == "SCTP" {
		return nil
	}
	p := Published{
		Protocol:        port.Protocol,
		Target:          port.TargetPort,
		Selector:        s.Selector,
		Service:         s.Name,
		NotReady:        s.PublishNotReadyAddresses,
		AffinitySeconds: s.AffinitySeconds,
	}
	numbers := []int{port.Port, port.NodePort}
	if s.Type == ClusterIP {
		p.HostIP, p.Optional = LoopbackAddress, true
	} else if s.Type == NodePort && port.NodePort != 0 {
		numbers = numbers[1:]
	}
	for _, p.HostPort = range slices.Compact(numbers) {
		if p.HostPort != 0 {
			all = append(all, p)
		}
	}
	return all
}

// Among returns the port's number, looking a name up among a pod's ports of that protocol. It is 0 if there is none.
func (r PortRef) Among(ports []Port, protocol Protocol) int {
	if number, err := strconv.Atoi(string(r)); err == nil {
		return number
	}
	for _, port := range ports {
		sameProtocol := port.Protocol == protocol || port.Protocol == "" && protocol == "TCP"
		if port.Name == string(r) && sameProtocol {
			return port.ContainerPort
		}
	}
	return 0
}
