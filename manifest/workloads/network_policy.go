package workloads

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

const policyAPIVersion = "networking.k8s.io/v1"

type policyType string

func (policyType) Choices() []string { return []string{"Ingress", "Egress"} }

// ReadNetworkPolicy compiles a NetworkPolicy. It returns nil if it has reported an error. No field of its spec is ever
// ignored, since a rule that loses one allows more.
func ReadNetworkPolicy(f *document.Findings, o *kubernetes.Object, lenient bool) *manifest.NetworkPolicy {
	s, at := filterCopy(o, lenient)
	defer f.Add(s.Findings)
	if o.APIVersion != policyAPIVersion {
		s.Errorf(at.Field("apiVersion"), "must be %s for a NetworkPolicy", policyAPIVersion)
		return nil
	}
	s.Walk(at, "NetworkPolicy")
	policy := &manifest.NetworkPolicy{Namespace: cmp.Or(o.Namespace, manifest.DefaultNamespace), Optional: lenient}
	spec := at.Field("spec")
	if !spec.Written() {
		s.Errorf(spec, "is required, with a `podSelector`")
	}
	if !s.IsMap(spec) {
		return nil
	}
	s.Decode(at.Field("metadata").Field("name"), &policy.Name)
	if selector := readLabelSelector(s, spec.Field("podSelector")); selector != nil {
		policy.PodSelector = *selector
	}
	policy.Ingress = readPolicyRules(s, spec.Field("ingress"), "from")
	policy.Egress = readPolicyRules(s, spec.Field("egress"), "to")
	var types []policyType
	s.Decode(spec.Field("policyTypes"), &types)
	policy.LimitsIngress = len(types) == 0 || slices.Contains(types, "Ingress")
	policy.LimitsEgress = len(types) == 0 && len(policy.Egress) > 0 || slices.Contains(types, "Egress")
	if len(s.Errors) > 0 {
		return nil
	}
	return policy
}

// readLabelSelector returns nil if none is written.
func readLabelSelector(s *format.Filter, at document.Place) *manifest.LabelSelector {
	if !at.Written() {
		return nil
	}
	selector := &manifest.LabelSelector{}
	s.Decode(at, selector)
	if !s.HasErrorsWithin(at) {
		for i, q := range selector.MatchExpressions {
			checkRequirement(s, at.Field("matchExpressions").Index(i), q)
		}
	}
	return selector
}

func readPolicyRules(s *format.Filter, list document.Place, peersField string) (rules []manifest.PolicyRule) {
	for _, at := range s.Maps(list) {
		var rule manifest.PolicyRule
		for _, peer := range s.Maps(at.Field(peersField)) {
			rule.Peers = append(rule.Peers, readPolicyPeer(s, peer))
		}
		for _, port := range s.Maps(at.Field("ports")) {
			rule.Ports = append(rule.Ports, readPolicyPort(s, port))
		}
		rules = append(rules, rule)
	}
	return rules
}

func readPolicyPeer(s *format.Filter, at document.Place) manifest.PolicyPeer {
	peer := manifest.PolicyPeer{
		PodSelector:       readLabelSelector(s, at.Field("podSelector")),
		NamespaceSelector: readLabelSelector(s, at.Field("namespaceSelector")),
	}
	block := at.Field("ipBlock")
	hasSelector := peer.PodSelector != nil || peer.NamespaceSelector != nil
	switch {
	case block.Written() && hasSelector:
		s.Errorf(block, "cannot be used with a selector; make it an item of its own")
	case s.IsMap(block):
		peer.IPBlock = readIPBlock(s, block)
	case !hasSelector && !block.Written() && !s.Thinned(at):
		s.Errorf(at, "needs `podSelector`, `namespaceSelector` or `ipBlock`; `podSelector: {}` means every pod")
	}
	return peer
}

func readIPBlock(s *format.Filter, at document.Place) *manifest.IPBlock {
	parse := func(at document.Place) netip.Prefix {
		prefix, err := netip.ParsePrefix(at.Text())
		if err != nil || prefix.Addr().Is4In6() {
			s.Errorf(at, "must be a range of addresses, such as 192.0.2.0/24")
			return netip.Prefix{}
		}
		return prefix.Masked()
	}
	block := &manifest.IPBlock{CIDR: parse(at.Field("cidr"))}
	for _, item := range s.Elements(at.Field("except")) {
		except := parse(item)
		isWithin := block.CIDR.Overlaps(except) && except.Bits() > block.CIDR.Bits()
		if block.CIDR.IsValid() && except.IsValid() && !isWithin {
			s.Errorf(item, "must be a smaller range within %s", block.CIDR)
		}
		block.Except = append(block.Except, except)
	}
	return block
}

func readPolicyPort(s *format.Filter, at document.Place) (port manifest.PolicyPort) {
	s.Decode(at, &port)
	port.Protocol = cmp.Or(port.Protocol, "TCP")
	number, err := strconv.Atoi(string(port.Port))
	switch isNumber := err == nil; {
	case s.HasErrorsWithin(at):
	case isNumber && (number < 1 || number > manifest.MaxPort), at.Field("port").Written() && port.Port == "":
		s.Errorf(at.Field("port"), "must be a port's name, or from 1 to %d", manifest.MaxPort)
	case !at.Field("endPort").Written():
	case !isNumber:
		s.Errorf(at.Field("endPort"), "needs a `port` that is a number")
	case port.EndPort < number || port.EndPort > manifest.MaxPort:
		s.Errorf(at.Field("endPort"), "must be from %d to %d", number, manifest.MaxPort)
	}
	return port
}
