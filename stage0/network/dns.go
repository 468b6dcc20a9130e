package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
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

// offeredDNS is that part of a CNI result.
type offeredDNS struct {
	Nameservers []string `json:"nameservers"`
	Domain      string   `json:"domain"`
	Search      []string `json:"search"`
	Options     []string `json:"options"`
}

type resolvConf struct {
	servers []netip.Addr
	// rest are all the other lines.
	rest string
}

// readResolverFile never returns nil, which to PID 1 would mean that it is to read the host's file itself.
func readResolverFile(name string) []byte {
	file, err := os.Open(name)
	if err != nil {
		return []byte{}
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, maxResolvConf))
	return text
}

func readResolvConf(name string) (conf resolvConf) {
	for line := range strings.Lines(string(readResolverFile(name))) {
		if words := strings.Fields(line); len(words) < 2 || words[0] != "nameserver" {
			conf.rest += line
		} else if server, err := netip.ParseAddr(words[1]); err == nil {
			conf.servers = append(conf.servers, server.Unmap())
		}
	}
	return conf
}

func (c resolvConf) with(servers ...string) []byte {
	text := []byte{}
	for _, server := range servers {
		text = append(text, "nameserver "+server+"\n"...)
	}
	return append(text, c.rest...)
}

func (d offeredDNS) resolvConf() []byte {
	var conf resolvConf
	for _, line := range [][]string{append([]string{"domain"}, strings.Fields(d.Domain)...), append([]string{"search"}, d.Search...), append([]string{"options"}, d.Options...)} {
		if len(line) > 1 {
			conf.rest += strings.Join(line, " ") + "\n"
		}
	}
	return conf.with(d.Nameservers...)
}

// reachable keeps the servers whose address means in the pod what it does on the host.
func (a *Attachment) reachable(servers []netip.Addr) (kept []string) {
	for _, server := range servers {
		hasFamily := slices.ContainsFunc(
			a.PodIPs,
			func(own string) bool { return strings.Contains(own, ":") == server.Is6() },
		)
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
	servers := readResolvConf(hostResolvConf).servers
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
	case len(a.offered.Nameservers) > 0:
		a.ResolvConf, a.DNS.Fixed = a.offered.resolvConf(), true
		return nil
	case a.Joined == "":
		a.ResolvConf = readResolverFile(hostResolvConf)
		return nil
	}
	conf := readResolvConf(hostResolvConf)
	// With no server named, the C library asks this one.
	first := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if len(conf.servers) > 0 {
		first = conf.servers[0]
	}
	servers, complete := a.directServers(first, conf.servers)
	var err error
	// A relay that is no longer needed follows too, for the apps that have not read the file again.
	if (!complete || a.DNS.RelayedTo.IsValid()) && (first != a.DNS.RelayedTo || reconnect) {
		err = a.openRelay(first)
	}
	if !complete && err == nil {
		servers = append([]string{relayAddress}, servers...)
	}
	a.ResolvConf = conf.with(servers...)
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
		if upstream := a.reachable(readResolvConf(upstreamResolvConf).servers); len(upstream) > 0 {
			return upstream, true
		}
	}
	return servers, false
}

// openRelay makes the sockets in the order that PID 1 takes them. A relay that is running needs only the host's.
func (a *Attachment) openRelay(server netip.Addr) error {
	if a.DNS.Served {
		return errors.New("the pod uses that port itself")
	}
	sockets, err := socketsTo(server)
	if err == nil && !a.DNS.RelayedTo.IsValid() {
		var inside, listener int
		inside, listener, err = a.listenForDNS()
		if err == nil {
			sockets = slices.Concat([]int{inside, sockets[0], listener}, sockets[1:])
		}
	}
	if err != nil {
		closeAll(sockets)
		return err
	}
	a.Resolver, a.DNS.RelayedTo = sockets, server
	return nil
}

// socketsTo makes a UDP socket that is connected to the server, and unconnected ones for TCP. It returns those
// that it has made even with an error.
func socketsTo(server netip.Addr) ([]int, error) {
	outside, err := descriptorOf(net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(server, dnsPort))))
	if err != nil {
		return nil, err
	}
	family := unix.AF_INET6
	if server.Is4() {
		family = unix.AF_INET
	}
	sockets := []int{outside}
	for range dnsStreams {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return sockets, os.NewSyscallError("socket", err)
		}
		sockets = append(sockets, fd)
	}
	return sockets, nil
}

func (a *Attachment) listenForDNS() (datagrams, streams int, err error) {
	own := netip.AddrPortFrom(netip.MustParseAddr(relayAddress), dnsPort)
	err = oci.InOtherNetwork(a.namespace, func() (err error) {
		datagrams, err = descriptorOf(net.ListenUDP("udp4", net.UDPAddrFromAddrPort(own)))
		if err != nil {
			return err
		}
		// An app that also asks for this may still bind the UDP port on every address.
		_ = unix.SetsockoptInt(datagrams, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		streams, err = descriptorOf(net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(own)))
		if err != nil {
			_ = unix.Close(datagrams)
		}
		return err
	})
	return datagrams, streams, err
}

type socket interface {
	io.Closer
	syscall.Conn
}

// descriptorOf trades a socket for its bare descriptor.
func descriptorOf(conn socket, err error) (fd int, _ error) {
	if err != nil {
		return -1, err
	}
	defer func() { _ = conn.Close() }()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}
