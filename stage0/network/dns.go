package network

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/resolvconf"
	"podinit/manifest"
)

const (
	hostResolvConf = "/etc/resolv.conf"
	// upstreamResolvConf lists the servers behind systemd-resolved's stub.
	upstreamResolvConf = "/run/systemd/resolve/resolv.conf"
	// relayAddress is where PID 1 takes queries for a resolver that only the host can reach.
	relayAddress = "127.0.0.53"
	dnsPort      = 53
	// dnsStreams is how many TCP connections the relay carries at once.
	dnsStreams = 4
	// maxResolvConf is how much of a resolv.conf is read.
	maxResolvConf = 32 << 10
)

// readResolverFile reads a resolv.conf. It never returns nil,
// which to PID 1 would mean that it is to read the host's file itself.
func readResolverFile(name string) []byte {
	file, err := os.Open(name)
	if err != nil {
		return []byte{}
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, maxResolvConf))
	return text
}

// serversIn lists the name servers of a resolv.conf.
func serversIn(file []byte) (servers []netip.Addr) {
	for _, text := range resolvconf.Parse(file).Servers {
		if server, err := netip.ParseAddr(text); err == nil {
			servers = append(servers, server.Unmap())
		}
	}
	return servers
}

// reachable keeps the servers whose address means in the pod what it does on the host.
func (a *Attachment) reachable(servers []netip.Addr) (kept []string) {
	for _, server := range servers {
		sameFamily := func(own string) bool { return strings.Contains(own, ":") == server.Is6() }
		hasFamily := slices.ContainsFunc(a.PodIPs, sameFamily)
		if hasFamily && !server.IsLoopback() && !server.IsUnspecified() && server.Zone() == "" {
			kept = append(kept, server.String())
		}
	}
	return kept
}

// dnsState is what decides a pod's name servers, besides the host's files.
type dnsState struct {
	// Fixed is set if the pod's manifest or its network names all of its servers.
	Fixed bool
	// Served is set if the pod needs port 53 for itself, and Added if its manifest adds servers.
	Served, Added bool
	// RelayedTo, if valid, is the server that PID 1 relays to.
	RelayedTo netip.Addr
}

func (r Request) dnsState() dnsState {
	isDNS := func(port manifest.Port) bool {
		return port.ContainerPort <= dnsPort && dnsPort < port.ContainerPort+max(port.Count, 1)
	}
	listsDNS := func(app *manifest.App) bool { return slices.ContainsFunc(app.Ports, isDNS) }
	return dnsState{
		Fixed:  r.Pod.DNSPolicy == manifest.DNSNone,
		Served: r.ServesDNS || slices.ContainsFunc(r.Published, isDNS) || slices.ContainsFunc(r.Pod.Apps, listsDNS),
		Added:  r.Pod.DNSConfig != nil && len(r.Pod.DNSConfig.Nameservers) > 0,
	}
}

// resolverFiles lists the host's files that the pod's name servers depend on.
func (a *Attachment) resolverFiles() []string {
	if a.DNS.Fixed {
		return nil
	}
	_, err := os.Stat(filepath.Dir(upstreamResolvConf))
	if err == nil && a.DNS.Served {
		return []string{hostResolvConf, upstreamResolvConf}
	}
	return []string{hostResolvConf}
}

// serverToForward is the host's server that pasta is to forward to, if any. Older versions forward only UDP, so
// PID 1's relay is better wherever it can have the port. Once it forwards, pasta makes that server's direct
// answers too seem to come from itself.
func (a *Attachment) serverToForward() netip.Addr {
	if !a.DNS.Served || a.DNS.Fixed {
		return netip.Addr{}
	}
	servers := serversIn(readResolverFile(hostResolvConf))
	if len(servers) > 0 && servers[0].Is4() && servers[0].IsLoopback() {
		return servers[0]
	}
	return netip.Addr{}
}

// provideDNS gives the pod name servers that it can reach. With reconnect, a relay gets new sockets even to the
// same server. An error is for a pod that is left with no server.
func (a *Attachment) provideDNS(reconnect bool) error {
	switch {
	case a.DNS.Fixed:
		return nil
	case len(a.offered.Servers) > 0:
		a.ResolvConf, a.DNS.Fixed = a.offered.Text(), true
		return nil
	case a.Joined == "":
		a.ResolvConf = readResolverFile(hostResolvConf)
		return nil
	}
	file := readResolverFile(hostResolvConf)
	hostServers := serversIn(file)
	// With no server named, the C library asks this one.
	first := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if len(hostServers) > 0 {
		first = hostServers[0]
	}
	servers, complete := a.directServers(first, hostServers)
	var err error
	// A relay that is no longer needed follows too, for the apps that have not read the file again.
	if (!complete || a.DNS.RelayedTo.IsValid()) && (first != a.DNS.RelayedTo || reconnect) {
		err = a.openRelay(first)
	}
	if !complete && err == nil {
		servers = append([]string{relayAddress}, servers...)
	}
	a.ResolvConf = resolvconf.WithServers(file, servers)
	if len(servers) == 0 && !a.DNS.Added {
		return fmt.Errorf("the pod has no name server: cannot relay port 53 to the host's %s: %w; "+
			"set dnsConfig.nameservers", first, err)
	}
	return nil
}

// directServers lists those that the pod can ask with no relay, and reports whether they stand for the host's first.
func (a *Attachment) directServers(first netip.Addr, all []netip.Addr) (servers []string, complete bool) {
	servers = a.reachable(all)
	switch {
	case len(a.reachable([]netip.Addr{first})) > 0:
		return servers, true
	case slices.ContainsFunc(a.Pastas, func(p pasta) bool { return p.ForwardsTo == first }):
		return append([]string{pastaResolver}, servers...), true
	case first.String() == relayAddress && a.DNS.Served:
		// This is the last resort, since it passes by systemd-resolved's choice of a server for each domain.
		if upstream := a.reachable(serversIn(readResolverFile(upstreamResolvConf))); len(upstream) > 0 {
			return upstream, true
		}
	}
	return servers, false
}
