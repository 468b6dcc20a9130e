package ingress

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"podinit/internal/order"
)

// A UDP reply does not inherit a mark, so it is recognised by three things together: it comes from a published
// port, it goes to a port in the range that flows are bound to, and its address has been a client's. A rule
// checks the first two, and looks the third up in a table. All else that the pod sends to that host goes out.
const (
	clientsTable = 7002
	// These lie above the ports that Linux hands out, so the pod's own sockets do not take them.
	firstFlowPort, lastFlowPort = 61000, 65534
	// maxClients bounds the table. A route outlasts its flows, so that a late reply stays in the pod too.
	maxClients = 8192
)

// flowRoutes are guarded by the Router's lock.
type flowRoutes struct {
	// rules has each family's loopback address with each port that has a rule.
	rules map[netip.AddrPort]bool
	// clients has, for each address in the table, the number of its latest flow.
	clients map[netip.Addr]uint64
	opened  uint64
	// turn goes through the range of ports, so that a new flow does not get the replies to an old one.
	turn int
}

// DialUDP returns a socket that is connected to an app's port.
func (r *Router) DialUDP(path Path, port int) (int, error) {
	transparent := false
	if path.Outside() {
		var err error
		transparent, err = r.Prepare(path.Target)
		if err != nil {
			return -1, err
		}
	}
	if transparent {
		if fd, err := r.dialTransparentUDP(path, port); err == nil {
			return fd, nil
		}
	}
	if path.Outside() {
		path = path.WithStandIn()
	}
	fd, err := Socket(path.Family(), unix.SOCK_DGRAM)
	if err != nil {
		return -1, err
	}
	if err := path.ConnectUDP(fd, port); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (r *Router) dialTransparentUDP(path Path, port int) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.flows.route(path.Source, port); err != nil {
		return -1, err
	}
	fd, err := TransparentSocket(path.Family(), unix.SOCK_DGRAM)
	if err != nil {
		return -1, err
	}
	err = r.flows.bind(fd, path.Source)
	if err == nil {
		err = os.NewSyscallError("connect", unix.Connect(fd, socketAddress(path.Target, port)))
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (f *flowRoutes) bind(fd int, client netip.Addr) (err error) {
	const ports = lastFlowPort - firstFlowPort + 1
	for range ports {
		f.turn = (f.turn + 1) % ports
		err = unix.Bind(fd, socketAddress(client, firstFlowPort+f.turn))
		if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return os.NewSyscallError("bind", err)
}

// route keeps in the pod what a port sends to a client's flows.
func (f *flowRoutes) route(client netip.Addr, port int) error {
	if f.rules == nil {
		f.rules = map[netip.AddrPort]bool{}
		f.clients = map[netip.Addr]uint64{}
	}
	if key := netip.AddrPortFrom(Loopback(client), uint16(port)); !f.rules[key] {
		rule := newRule(client, clientsTable).
			with(unix.FRA_IP_PROTO, []byte{unix.IPPROTO_UDP}).
			withPorts(unix.FRA_SPORT_RANGE, uint16(port), uint16(port)).
			withPorts(unix.FRA_DPORT_RANGE, firstFlowPort, lastFlowPort)
		if err := addRule(rule); err != nil {
			return err
		}
		f.rules[key] = true
	}
	if _, known := f.clients[client]; !known {
		if len(f.clients) >= maxClients {
			f.forgetOldest()
		}
		if err := addLocal(hostPrefix(client), clientsTable); err != nil {
			return fmt.Errorf("add a route: %w", err)
		}
	}
	f.opened++
	f.clients[client] = f.opened
	return nil
}

// forgetOldest removes an eighth of the routes. It keeps those of flows that are still open, which it finds in
// the kernel's tables because a controller may hold them.
func (f *flowRoutes) forgetOldest() {
	inUse := map[netip.Addr]bool{}
	for bound := range boundUDP {
		inUse[bound.Addr()] = true
	}
	var idle []netip.Addr
	for client := range f.clients {
		if !inUse[client] {
			idle = append(idle, client)
		}
	}
	order.By(idle, func(a, b netip.Addr) int { return int(f.clients[a] - f.clients[b]) })
	devices := otherDevices()
	for _, client := range idle[:min(len(idle), maxClients/8)] {
		removeLocal(hostPrefix(client), clientsTable, devices)
		delete(f.clients, client)
	}
}
