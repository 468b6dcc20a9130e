package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/network/internal/fdstore"
	"podinit/controller/network/internal/firewall"
	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/names"
	"podinit/controller/network/internal/topology"
	"podinit/internal/rootless"
	"podinit/manifest"
	hostnet "podinit/stage0/network"
)

// live is what the network has of the kernel.
type live struct {
	hub      *hub.Hub
	firewall *firewall.Firewall
	// unfiltered says why the host has no firewall, or is nil. It is set once.
	unfiltered error
	hasIPv6    bool

	// store is what the pods hold, and storeChanged says that it is behind.
	store        *fdstore.Store
	storeChanged bool
	// sockets are the listening sockets, by the text of their ports. Whoever serves one has a copy.
	sockets map[string]int

	nameServer []io.Closer
	ports      map[firewall.Port]*servedPort
	translated map[firewall.Port][]netip.AddrPort

	// written has the text of each file.
	written   map[string][]byte
	retry     *time.Timer
	lastError string
}

func newLive(h *hub.Hub, store *fdstore.Store) *live {
	return &live{
		hub:      h,
		firewall: firewall.New(h.Inside),
		store:    store,
		sockets:  map[string]int{},
		ports:    map[firewall.Port]*servedPort{},
		written:  map[string][]byte{},
	}
}

// start makes the hub, unless there is one.
func (n *Network) start() error {
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.closed {
		return errClosed
	}
	if n.live == nil {
		if err := n.create(); err != nil {
			return fmt.Errorf("make the namespace's network: %w", err)
		}
	}
	if n.live.unfiltered == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return refuseUnfiltered(n.networking, n.live.unfiltered)
}

func (n *Network) create() error {
	// An earlier hub may have had a place on one of the host's CNI networks.
	if err := errors.Join(os.MkdirAll(n.Dir, 0o700), hostnet.Detach(n.Dir, nil)); err != nil {
		return err
	}
	n.mu.Lock()
	earlier, networks := n.addresses.plan(), n.networking.Networks
	n.mu.Unlock()
	plan := hub.ChoosePlan(earlier)
	h, err := hub.Create(plan)
	if err != nil {
		return err
	}
	store, err := fdstore.New()
	if err != nil {
		h.Close()
		return err
	}
	l := newLive(h, store)
	empty := &topology.Topology{Subnet: plan.Subnet, Gateway: plan.Gateway(), Networks: networks}
	l.unfiltered = l.firewall.Apply(firewall.Plan{Topology: empty})
	n.current.Store(empty)
	if err := n.serveNames(l); err != nil {
		l.close()
		return err
	}
	n.change(func() { n.addresses.Subnet = plan.Subnet })
	n.live = l
	rootless.Share(n.Root, os.Getpid())
	return nil
}

func nameServerPort(gateway netip.Addr, protocol manifest.Protocol) firewall.Port {
	return firewall.Port{Address: netip.AddrPortFrom(gateway, topology.DNSPort), Protocol: protocol}
}

func (n *Network) serveNames(l *live) error {
	var files []*os.File
	for _, protocol := range []manifest.Protocol{"UDP", "TCP"} {
		fd, err := l.listen(nameServerPort(l.hub.Plan.Gateway(), protocol))
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), "name server")
		defer func() { _ = file.Close() }()
		files = append(files, file)
	}
	datagrams, err := net.FilePacketConn(files[0])
	if err != nil {
		return err
	}
	streams, err := net.FileListener(files[1])
	if err != nil {
		_ = datagrams.Close()
		return err
	}
	l.nameServer = []io.Closer{datagrams, streams}
	names.NewServer(n.current.Load, hostnet.HostNameServers).Serve(datagrams, streams)
	return nil
}

// listen returns a copy of the port's socket, which it makes if there is none.
func (l *live) listen(port firewall.Port) (fd int, err error) {
	fd, found := l.sockets[port.String()]
	if !found {
		fd, err = l.hub.Listen(port.Address, port.Protocol == "UDP")
		if err != nil {
			return -1, err
		}
		l.sockets[port.String()], l.storeChanged = fd, true
	}
	fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return fd, os.NewSyscallError("dup", err)
}

// close lets go of everything. What the pods hold stays as it is.
func (l *live) close() {
	if l.retry != nil {
		l.retry.Stop()
	}
	for _, socket := range l.nameServer {
		_ = socket.Close()
	}
	for _, port := range l.ports {
		port.close()
	}
	for _, fd := range l.sockets {
		_ = unix.Close(fd)
	}
	l.firewall.Close()
	l.store.Close()
	l.hub.Close()
}
