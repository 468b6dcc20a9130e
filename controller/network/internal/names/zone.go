package names

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"podinit/controller/network/internal/topology"
	"podinit/manifest"
)

const (
	// ClusterDomain ends every full name.
	ClusterDomain = "cluster.local"
	// ttl is in seconds. It is short, since readiness decides most answers.
	ttl = 5
)

// A zone is the network's names as one pod sees them.
type zone struct {
	*topology.Topology
	asker *topology.Pod
}

// records returns all the records of a name, of every type. own says that no other server is to be asked: with no
// record, the name then does not exist.
func (z zone) records(written string) (records []dns.RR, own bool) {
	name := strings.TrimSuffix(strings.ToLower(written), ".")
	if reversed, isReverse := strings.CutSuffix(name, ".in-addr.arpa"); isReverse {
		return z.reverse(written, reversed)
	}
	if dashed, isPod := strings.CutSuffix(name, "."+z.Namespace+".pod."+ClusterDomain); isPod {
		address, _ := netip.ParseAddr(strings.ReplaceAll(dashed, "-", "."))
		return addressRecords(written, address), true
	}
	// The short forms are answered too, so that they need no search list.
	for _, suffix := range []string{"." + z.domain(), "." + z.Namespace + ".svc", "." + z.Namespace, ""} {
		short, fits := strings.CutSuffix(name, suffix)
		if !fits {
			continue
		}
		records, own = z.ofService(written, short)
		if !own {
			records = z.ofAlias(written, short)
		}
		if own || len(records) > 0 {
			return records, true
		}
	}
	if name == "host.docker.internal" || name == "host.containers.internal" {
		return addressRecords(written, z.Host), true
	}
	return nil, strings.HasSuffix(name, "."+ClusterDomain)
}

func (z zone) domain() string { return z.Namespace + ".svc." + ClusterDomain }

// ofService answers SERVICE, HOSTNAME.SERVICE and _PORT._PROTOCOL.SERVICE.
func (z zone) ofService(owner, short string) (records []dns.RR, own bool) {
	labels := strings.Split(short, ".")
	i := slices.IndexFunc(z.Services, func(s *topology.Service) bool { return s.Name == labels[len(labels)-1] })
	if i < 0 {
		return nil, false
	}
	service := z.Services[i]
	switch len(labels) {
	case 1:
		return z.ofServiceItself(owner, service), true
	case 2:
		for _, pod := range z.published(service) {
			if hostLabel(pod, service) == labels[0] {
				records = append(records, addressRecords(owner, pod.Address)...)
			}
		}
	case 3:
		for _, port := range service.Ports {
			if labels[0] == "_"+port.Name && labels[1] == "_"+strings.ToLower(string(port.Protocol)) {
				records = z.locations(owner, service, port)
			}
		}
	}
	// A Service may be called `app` or `dev`, and must not hide that whole domain.
	return records, len(records) > 0
}

func (z zone) ofServiceItself(owner string, service *topology.Service) (records []dns.RR) {
	switch {
	case service.Type == manifest.ExternalName:
		return []dns.RR{&dns.CNAME{Hdr: header(owner, dns.TypeCNAME), Target: dns.Fqdn(service.ExternalName)}}
	case service.Headless:
		for _, pod := range z.published(service) {
			records = append(records, addressRecords(owner, pod.Address)...)
		}
	default:
		records = addressRecords(owner, service.Address)
	}
	for _, port := range service.Ports {
		records = append(records, z.locations(owner, service, port)...)
	}
	return records
}

// published leaves out the pods on networks that the asker is not on.
func (z zone) published(service *topology.Service) []*topology.Pod {
	return slices.DeleteFunc(z.Published(service), func(pod *topology.Pod) bool {
		return !pod.SharesNetworkWith(z.asker)
	})
}

// locations returns the SRV records of one port.
func (z zone) locations(owner string, service *topology.Service, port manifest.ServicePort) (records []dns.RR) {
	add := func(target string, number int) {
		records = append(records, &dns.SRV{
			Hdr:    header(owner, dns.TypeSRV),
			Weight: 100,
			Port:   uint16(number),
			Target: target + "." + z.domain() + ".",
		})
	}
	if service.Address.IsValid() {
		add(service.Name, port.Port)
		return records
	}
	for _, pod := range z.published(service) {
		if number := port.TargetPort.Among(pod.Ports, port.Protocol); number != 0 {
			add(hostLabel(pod, service)+"."+service.Name, number)
		}
	}
	return records
}

// hostLabel is the pod's name within a Service.
func hostLabel(pod *topology.Pod, service *topology.Service) string {
	if pod.Subdomain == service.Name && pod.Hostname != "" {
		return pod.Hostname
	}
	return dashed(pod.Address)
}

func dashed(address netip.Addr) string { return strings.ReplaceAll(address.String(), ".", "-") }

// ofAlias answers with the ready pods that have the alias. While none is ready it gives the others, since a
// program that looks its peers up at its start must find them.
func (z zone) ofAlias(owner, name string) []dns.RR {
	var ready, others []dns.RR
	for _, pod := range z.Pods {
		switch {
		case !z.isCalled(pod, name):
		case pod.Ready && !pod.Draining:
			ready = append(ready, addressRecords(owner, pod.Address)...)
		default:
			others = append(others, addressRecords(owner, pod.Address)...)
		}
	}
	if len(ready) > 0 {
		return ready
	}
	return others
}

// isCalled reports whether the pod has the name on one of the asker's networks. A pod with an alias is known by its
// own name and its hostname too.
func (z zone) isCalled(pod *topology.Pod, name string) bool {
	for _, attachment := range pod.Attachments {
		if len(attachment.Aliases) == 0 || !z.asker.IsOn(attachment.Network) {
			continue
		}
		unqualified := strings.TrimSuffix(name, "."+strings.ToLower(attachment.Network))
		matches := func(alias string) bool {
			return alias != "" && (strings.EqualFold(alias, name) || strings.EqualFold(alias, unqualified))
		}
		if matches(pod.Name) || matches(pod.Hostname) || slices.ContainsFunc(attachment.Aliases, matches) {
			return true
		}
	}
	return false
}

// reverse answers for the network's own addresses.
func (z zone) reverse(owner, reversed string) (records []dns.RR, own bool) {
	octets := strings.Split(reversed, ".")
	slices.Reverse(octets)
	address, _ := netip.ParseAddr(strings.Join(octets, "."))
	if !z.Subnet.Contains(address) {
		return nil, false
	}
	if name := z.nameAt(address); name != "" {
		records = []dns.RR{&dns.PTR{Hdr: header(owner, dns.TypePTR), Ptr: name + "."}}
	}
	return records, true
}

// nameAt returns a name that leads back to the address, or "".
func (z zone) nameAt(address netip.Addr) string {
	pod := z.PodAt(address)
	for _, service := range z.Services {
		switch {
		case service.Address == address:
			return service.Name + "." + z.domain()
		case pod != nil && pod.Subdomain == service.Name && slices.Contains(z.published(service), pod):
			return hostLabel(pod, service) + "." + service.Name + "." + z.domain()
		}
	}
	switch {
	case pod == nil || !pod.SharesNetworkWith(z.asker):
		return ""
	case z.isCalled(pod, pod.Name):
		return pod.Name
	default:
		return dashed(address) + "." + z.Namespace + ".pod." + ClusterDomain
	}
}

func header(owner string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: owner, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

// addressRecords returns one record for an IPv4 address, and none for anything else.
func addressRecords(owner string, address netip.Addr) []dns.RR {
	if !address.Is4() {
		return nil
	}
	return []dns.RR{&dns.A{Hdr: header(owner, dns.TypeA), A: address.AsSlice()}}
}
