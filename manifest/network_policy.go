package manifest

import (
	"net/netip"
	"slices"
)

// NetworkPolicy limits the connections of the pods that it selects, as Kubernetes' does. Its JSON is stored.
type NetworkPolicy struct {
	Name        string        `json:"name"`
	Namespace   string        `json:"namespace"`
	PodSelector LabelSelector `json:"podSelector,omitzero"`
	// A pod that is limited in a direction has only what the rules of all its policies allow in that direction.
	LimitsIngress bool         `json:"limitsIngress,omitempty"`
	LimitsEgress  bool         `json:"limitsEgress,omitempty"`
	Ingress       []PolicyRule `json:"ingress,omitempty"`
	Egress        []PolicyRule `json:"egress,omitempty"`
	// Optional is set by --lenient: a host that cannot enforce the policy warns of that, and goes on.
	Optional bool `json:"optional,omitempty"`
}

// String is as in "networkpolicy/db".
func (p *NetworkPolicy) String() string { return "networkpolicy/" + p.Name }

// PolicyRule allows connections with any of its peers on any of its ports. An empty list allows all.
type PolicyRule struct {
	Peers []PolicyPeer `json:"peers,omitempty"`
	Ports []PolicyPort `json:"ports,omitempty"`
}

// PolicyPeer has a block of addresses, or one or both of the selectors.
type PolicyPeer struct {
	PodSelector       *LabelSelector `json:"podSelector,omitempty"`
	NamespaceSelector *LabelSelector `json:"namespaceSelector,omitempty"`
	IPBlock           *IPBlock       `json:"ipBlock,omitempty"`
}

// IPBlock is a range of addresses, less some smaller ones.
type IPBlock struct {
	CIDR   netip.Prefix   `json:"cidr"`
	Except []netip.Prefix `json:"except,omitempty"`
}

// Contains reports whether the block has the address.
func (b *IPBlock) Contains(address netip.Addr) bool {
	excepted := slices.ContainsFunc(b.Except, func(except netip.Prefix) bool { return except.Contains(address) })
	return b.CIDR.Contains(address) && !excepted
}

// PolicyPort is a port of the pod that is connected to, or with EndPort a range. An empty Port means all.
type PolicyPort struct {
	Protocol Protocol `json:"protocol"`
	Port     PortRef  `json:"port,omitempty"`
	EndPort  int      `json:"endPort,omitempty"`
}

// Matches reports whether the labels meet all of the selector's conditions. An empty selector matches any labels.
func (s *LabelSelector) Matches(labels map[string]string) bool {
	unmet := func(q LabelRequirement) bool { return !q.Matches(labels) }
	return HasLabels(labels, s.MatchLabels) && !slices.ContainsFunc(s.MatchExpressions, unmet)
}
