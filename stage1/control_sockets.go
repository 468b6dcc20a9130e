package stage1

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/ingress"
)

// sharedNetwork is the refusal that keeps the routes for outside clients off the host's network.
const sharedNetwork = "the pod has no network of its own, so its apps would take every client for local"

// passSockets answers with new sockets of the pod's network. A client connects them itself, so it reaches the
// apps with no relay, and with no right to enter the pod's namespaces. n is nil for a pod without isolation.
func (n *podNetwork) passSockets(e *control.Exchange) {
	query := e.Query
	if api.SocketKind(query.Get("kind")) == api.Flow {
		n.passFlow(e)
		return
	}
	family, kind, known := api.SocketKind(query.Get("kind")).Numbers()
	count, _ := strconv.Atoi(query.Get("count"))
	if !known || count < 1 || count > api.MaxSockets {
		e.Error(control.StatusBadRequest,
			fmt.Sprintf("`kind` is tcp4, tcp6, udp4 or flow, and `count` is from 1 to %d", api.MaxSockets))
		return
	}
	transparent := false
	if query.Get("for") == api.ForOutsiders {
		if !n.isOwn() {
			e.Error(control.StatusForbidden, sharedNetwork)
			return
		}
		var err error
		transparent, err = n.prepare(family)
		if err != nil {
			e.Error(control.StatusConflict, err.Error())
			return
		}
	}
	socket := ingress.Socket
	if transparent {
		socket = ingress.TransparentSocket
	}
	var sockets []int
	defer func() { closeAll(sockets) }()
	for range count {
		fd, err := socket(family, kind)
		if err != nil {
			e.Error(control.StatusServiceUnavailable, "make a socket: "+err.Error())
			return
		}
		sockets = append(sockets, fd)
	}
	n.sendSockets(e, transparent, sockets...)
}

func (n *podNetwork) isOwn() bool { return n != nil && !n.spec.HostNetwork }

func (n *podNetwork) prepare(family int) (transparent bool, err error) {
	if family == unix.AF_INET {
		return n.forwarder().Prepare(netip.IPv4Unspecified())
	}
	return n.forwarder().Prepare(netip.IPv6Unspecified())
}

// passFlow answers with a UDP socket that is already connected,
// since only PID 1 can see where the app listens and can route the replies.
func (n *podNetwork) passFlow(e *control.Exchange) {
	client, clientErr := netip.ParseAddr(e.Query.Get("client"))
	port, portErr := strconv.ParseUint(e.Query.Get("port"), 10, 16)
	if clientErr != nil || portErr != nil || port == 0 {
		e.Error(control.StatusBadRequest, "a flow needs a `client` address, and a `port` from 1 to 65535")
		return
	}
	if !n.isOwn() {
		e.Error(control.StatusForbidden, sharedNetwork)
		return
	}
	fd, err := n.forwarder().ConnectUDP(client.Unmap(), int(port))
	if err != nil {
		e.Error(control.StatusConflict, err.Error())
		return
	}
	n.sendSockets(e, false, fd)
	_ = unix.Close(fd)
}

func (n *podNetwork) sendSockets(e *control.Exchange, transparent bool, sockets ...int) {
	var addresses []string
	if n != nil {
		addresses = n.spec.Network.Current().PodIPs
	}
	e.PassFiles(sockets,
		api.AddressesHeader+": "+strings.Join(addresses, " "),
		api.TransparentHeader+": "+strconv.FormatBool(transparent))
}

func closeAll(descriptors []int) {
	for _, fd := range descriptors {
		_ = unix.Close(fd)
	}
}
