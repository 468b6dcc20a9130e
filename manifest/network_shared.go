package manifest

// DefaultNetwork is the network of a pod that names none. It exists without being declared.
const DefaultNetwork = "default"

// NamedNetwork is one of the networks within a namespace. Two pods reach each other, and know each other's names,
// only if they have one in common. Its JSON is stored.
type NamedNetwork struct {
	Name string `json:"name"`
	// Internal gives no way out. A pod reaches out if any of its networks is not internal.
	Internal bool `json:"internal,omitempty"`
}

// Attachment puts a pod on one of its namespace's networks.
type Attachment struct {
	Network string `json:"network"`
	// Aliases are names that give the pod's address, ready or not, to the other pods on that network.
	Aliases []string `json:"aliases,omitempty"`
}

// HasClusterNames reports whether the pod gets the kubelet's search domains and variables on its namespace's network.
func (p *Pod) HasClusterNames() bool { return p.Dialect == Kubernetes }

// Upstreams lists the servers that the network's name server asks for this pod, as Docker's does, if it has its own.
func (p *Pod) Upstreams() []string {
	if p.Dialect != "compose" || p.DNSConfig == nil {
		return nil
	}
	return p.DNSConfig.Nameservers
}

// Networking is all that a namespace declares of its network. Its JSON is stored.
type Networking struct {
	Services []*Service       `json:"services,omitempty"`
	Policies []*NetworkPolicy `json:"policies,omitempty"`
	Networks []NamedNetwork   `json:"networks,omitempty"`
}
