package topology

import (
	"net/netip"
	"slices"

	"podinit/manifest"
)

// DNSPort is where the name server listens.
const DNSPort = 53

// A target is the other end of a connection, as a policy sees it.
type target struct {
	namespace string
	labels    map[string]string
	address   netip.Addr
}

func (t *Topology) targetOf(pod *Pod) target { return target{t.Namespace, pod.Labels, pod.Address} }

// Allows reports whether a pod may open a connection to an endpoint. It is for the connections that pass through
// podinit. Package firewall has the kernel apply the same rules to all others.
func (t *Topology) Allows(from *Pod, to Endpoint, protocol manifest.Protocol) bool {
	switch {
	case from == to.Pod:
		return true
	case to.Pod.HostNetwork:
		return t.ReachesOut(from) && t.allowsEgress(from, target{address: to.Pod.Address}, to, protocol)
	case !from.SharesNetworkWith(to.Pod):
		return false
	default:
		return t.allowsEgress(from, t.targetOf(to.Pod), to, protocol) && t.allowsIngress(from, to, protocol)
	}
}

// AllowsDNS reports whether a pod may ask the name server. Policies that were written for a cluster name that as
// the pods of kube-dns in kube-system.
func (t *Topology) AllowsDNS(from *Pod, protocol manifest.Protocol) bool {
	server := &Pod{Ports: []manifest.Port{
		{Name: "dns", ContainerPort: DNSPort, Protocol: "UDP"},
		{Name: "dns-tcp", ContainerPort: DNSPort, Protocol: "TCP"},
	}}
	kubeDNS := target{"kube-system", map[string]string{"k8s-app": "kube-dns"}, t.Gateway}
	return t.allowsEgress(from, kubeDNS, Endpoint{server, DNSPort}, protocol)
}

func (t *Topology) allowsEgress(from *Pod, other target, to Endpoint, protocol manifest.Protocol) bool {
	limited := false
	for _, policy := range t.Policies {
		if policy.LimitsEgress && policy.PodSelector.Matches(from.Labels) {
			if t.anyAllows(policy.Egress, other, to, protocol) {
				return true
			}
			limited = true
		}
	}
	return !limited
}

func (t *Topology) allowsIngress(from *Pod, to Endpoint, protocol manifest.Protocol) bool {
	limited := false
	for _, policy := range t.Policies {
		if policy.LimitsIngress && policy.PodSelector.Matches(to.Pod.Labels) {
			if t.anyAllows(policy.Ingress, t.targetOf(from), to, protocol) {
				return true
			}
			limited = true
		}
	}
	return !limited
}

func (t *Topology) anyAllows(rules []manifest.PolicyRule, other target, to Endpoint, protocol manifest.Protocol) bool {
	isPeer := func(peer manifest.PolicyPeer) bool {
		if peer.IPBlock != nil {
			return peer.IPBlock.Contains(other.address)
		}
		return t.selects(peer, other)
	}
	isPort := func(port manifest.PolicyPort) bool {
		first := port.Port.Among(to.Pod.Ports, protocol)
		inRange := first <= to.Port && to.Port <= max(first, port.EndPort)
		return port.Protocol == protocol && (port.Port == "" || inRange)
	}
	return slices.ContainsFunc(rules, func(rule manifest.PolicyRule) bool {
		return (len(rule.Peers) == 0 || slices.ContainsFunc(rule.Peers, isPeer)) &&
			(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort))
	})
}

// Selects reports whether the selectors of a peer choose the pod.
func (t *Topology) Selects(peer manifest.PolicyPeer, pod *Pod) bool {
	return t.selects(peer, t.targetOf(pod))
}

func (t *Topology) selects(peer manifest.PolicyPeer, other target) bool {
	inNamespace := other.namespace == t.Namespace
	if peer.NamespaceSelector != nil {
		labels := map[string]string{"kubernetes.io/metadata.name": other.namespace}
		inNamespace = other.namespace != "" && peer.NamespaceSelector.Matches(labels)
	}
	return inNamespace && (peer.PodSelector == nil || peer.PodSelector.Matches(other.labels))
}
