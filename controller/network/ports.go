package network

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/balance"
	"podinit/controller/network/internal/firewall"
	"podinit/controller/network/internal/topology"
	"podinit/manifest"
)

// A Service's port is served in one of two ways. The kernel translates its address, and then a connection outlives
// any controller, as a pool of them to a database must. Or it passes through the balancer, which moves a client from
// one pod to the next between two requests, so that a rollout fails none. The balancer can do that only for HTTP/1.

// A servedPort is one with a listening socket. That stays when the kernel takes the port over, with its connections.
type servedPort struct {
	// balancer is nil for a front.
	balancer *balance.Balancer
	// rotation is by the pod's name.
	rotation map[string]backend
}

type backend struct {
	member *Member
	port   int
	grace  time.Duration
}

func (p *servedPort) close() {
	if p.balancer != nil {
		p.balancer.Close()
	}
}

func keyOf(service *topology.Service, port manifest.ServicePort) firewall.Port {
	return firewall.Port{Address: netip.AddrPortFrom(service.Address, uint16(port.Port)), Protocol: port.Protocol}
}

func portName(service *topology.Service, port manifest.ServicePort) string {
	return service.Name + ":" + strconv.Itoa(port.Port)
}

// isKnownNotHTTP reports whether a port's number or name is that of a common protocol other than plain HTTP/1.
func isKnownNotHTTP(port manifest.ServicePort) bool {
	numbers := []int{
		22, 25, 53, 389, 443, 465, 587, 636, 1433, 1521, 1883, 2181, 3306, 4222, 5432, 5671, 5672, 6379, 6432, 7687,
		8443, 8883, 9042, 9092, 9093, 11211, 26257, 26379, 27017, 50051,
	}
	words := []string{
		"amqp", "db", "grpc", "h2c", "http2", "https", "kafka", "mariadb", "memcached", "mongo", "mongodb", "mqtt",
		"mysql", "nats", "postgres", "postgresql", "redis", "sql", "tcp", "tls", "valkey",
	}
	word, _, _ := strings.Cut(port.Name, "-")
	target := port.TargetPort.Among(nil, port.Protocol)
	return word != "http" &&
		(slices.Contains(words, word) || slices.Contains(numbers, port.Port) || slices.Contains(numbers, target))
}

// isTranslated reports whether the kernel serves the port.
func (l *live) isTranslated(s *snapshot, service *topology.Service, port manifest.ServicePort) bool {
	switch {
	case port.Protocol == "SCTP":
		return true
	case l.unfiltered != nil || service.Behind != nil || service.AffinitySeconds > 0:
		return false
	case port.Protocol != "TCP":
		return true
	case port.AppProtocol != "":
		return !strings.EqualFold(port.AppProtocol, "http")
	default:
		return isKnownNotHTTP(port) || slices.Contains(s.notHTTP, portName(service, port))
	}
}

// applyPorts brings the balancers and the kernel's rules in line with a snapshot. It needs applying.
func (n *Network) applyPorts(s *snapshot) (errs error) {
	l := n.live
	plan := firewall.Plan{Topology: s.Topology, Translated: map[firewall.Port][]netip.AddrPort{}}
	wanted := map[string]bool{}
	for _, protocol := range []manifest.Protocol{"UDP", "TCP"} {
		key := nameServerPort(s.Gateway, protocol)
		wanted[key.String()] = true
		serve(&plan, key, func(pod *topology.Pod) bool { return s.AllowsDNS(pod, protocol) })
	}
	for _, service := range s.Services {
		for _, port := range service.Ports {
			if service.Address.IsValid() {
				wanted[keyOf(service, port).String()] = true
				errs = errors.Join(errs, n.applyPort(s, &plan, service, port))
			}
		}
	}
	l.closeAllBut(wanted)
	if l.unfiltered != nil {
		return errors.Join(errs, refuseUnfiltered(s.networking, l.unfiltered))
	}
	if err := l.firewall.Apply(plan); err != nil {
		return errors.Join(errs, err)
	}
	return errors.Join(errs, l.forgetFlows(plan.Translated))
}

// serve opens a port of the hub to the pods that are allowed to use it.
func serve(plan *firewall.Plan, port firewall.Port, allowed func(*topology.Pod) bool) {
	plan.Served = append(plan.Served, port)
	for _, pod := range plan.Pods {
		if pod.Link != 0 && !allowed(pod) {
			plan.Denied = append(plan.Denied, firewall.Denial{Link: pod.Link, Port: port})
		}
	}
}

func (n *Network) applyPort(s *snapshot, plan *firewall.Plan, service *topology.Service, port manifest.ServicePort) error {
	key, endpoints := keyOf(service, port), s.Endpoints(service, port)
	served := n.live.ports[key]
	if n.live.isTranslated(s, service, port) {
		for _, to := range endpoints {
			plan.Translated[key] = append(plan.Translated[key], netip.AddrPortFrom(to.Pod.Address, uint16(to.Port)))
		}
	} else {
		var err error
		served, err = n.open(key, service, port)
		if err != nil {
			return err
		}
		// With no endpoint the port refuses, which is how scripts find that they must wait for it.
		if len(endpoints) > 0 {
			serve(plan, key, func(from *topology.Pod) bool {
				allowed := func(to topology.Endpoint) bool { return s.Allows(from, to, port.Protocol) }
				return slices.ContainsFunc(endpoints, allowed)
			})
		}
	}
	if served != nil && served.balancer != nil {
		served.balancer.SetAffinity(time.Duration(service.AffinitySeconds) * time.Second)
		n.rotate(served, s, endpoints, port.Protocol)
	}
	return nil
}

// open listens on a port, unless that has been done.
func (n *Network) open(key firewall.Port, service *topology.Service, port manifest.ServicePort) (*servedPort, error) {
	l := n.live
	if served := l.ports[key]; served != nil {
		if (served.balancer == nil) == (service.Behind != nil) {
			return served, nil
		}
		served.close()
		delete(l.ports, key)
	}
	fd, err := l.listen(key)
	if err != nil {
		return nil, err
	}
	served := &servedPort{rotation: map[string]backend{}}
	if service.Behind != nil {
		_ = unix.Close(fd)
	} else {
		served.balancer, err = balance.New(fd, port.Protocol == "UDP", n.Limits)
		if err != nil {
			return nil, err
		}
		name := portName(service, port)
		served.balancer.OnOtherProtocol(func() {
			n.change(func() {
				if !slices.Contains(n.addresses.NotHTTP, name) {
					n.addresses.NotHTTP = append(n.addresses.NotHTTP, name)
				}
			})
			n.applySoon()
		})
	}
	l.ports[key] = served
	return served, nil
}

// rotate adds before it removes, so that a client that has to move finds a pod.
func (n *Network) rotate(served *servedPort, s *snapshot, endpoints []topology.Endpoint, protocol manifest.Protocol) {
	next := map[string]backend{}
	for _, to := range endpoints {
		name := to.Pod.Name
		next[name] = backend{member: s.members[name], port: to.Port, grace: to.Pod.Grace}
		if before, found := served.rotation[name]; found && before != next[name] {
			served.balancer.Remove(name, before.grace)
		}
		served.balancer.Add(name, guardedDialer{s.members[name], protocol}, to.Port)
	}
	for name, before := range served.rotation {
		if _, stays := next[name]; !stays {
			served.balancer.Remove(name, before.grace)
		}
	}
	served.rotation = next
}

func (l *live) closeAllBut(wanted map[string]bool) {
	for key, served := range l.ports {
		if !wanted[key.String()] {
			served.close()
			delete(l.ports, key)
		}
	}
	for port, fd := range l.sockets {
		if !wanted[port] {
			_ = unix.Close(fd)
			delete(l.sockets, port)
			l.storeChanged = true
		}
	}
}

// forgetFlows frees the UDP clients of the endpoints that have gone. A client that keeps sending would keep its pod.
func (l *live) forgetFlows(next map[firewall.Port][]netip.AddrPort) error {
	var gone []netip.AddrPort
	for port, endpoints := range l.translated {
		for _, endpoint := range endpoints {
			if port.Protocol == "UDP" && !slices.Contains(next[port], endpoint) {
				gone = append(gone, endpoint)
			}
		}
	}
	l.translated = next
	if len(gone) == 0 {
		return nil
	}
	return l.hub.ForgetFlows(gone)
}

var errNotAllowed = errors.New("the client may not reach this pod")

// A guardedDialer holds the balancer's clients to the rules, since its connections do not pass the hub.
type guardedDialer struct {
	to       *Member
	protocol manifest.Protocol
}

func (d guardedDialer) allows(client netip.Addr, port int) bool {
	t := d.to.network.current.Load()
	from := t.PodAt(client.Unmap())
	i := slices.IndexFunc(t.Pods, func(pod *topology.Pod) bool { return pod.Name == d.to.name })
	return from != nil && i >= 0 && t.Allows(from, topology.Endpoint{Pod: t.Pods[i], Port: port}, d.protocol)
}

func (d guardedDialer) DialTCP(client netip.Addr, port int) (*net.TCPConn, error) {
	if !d.allows(client, port) {
		return nil, errNotAllowed
	}
	return d.to.dialer().DialTCP(client, port)
}

func (d guardedDialer) DialUDP(client netip.Addr, port int) (*net.UDPConn, error) {
	if !d.allows(client, port) {
		return nil, errNotAllowed
	}
	return d.to.dialer().DialUDP(client, port)
}
