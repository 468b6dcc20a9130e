package stage1

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
	"podinit/stage1/internal/minihttp"
)

// sharedNetwork is the refusal that keeps the routes for outside clients off the host's network.
const sharedNetwork = "the pod has no network of its own, so its apps would take every client for local\n"

// lendSockets answers with new sockets of the pod's network. A client connects them itself, so it reaches the
// apps with no relay, and with no right to enter the pod's namespaces. n is nil for a pod without isolation.
func (n *podNetwork) lendSockets(e *minihttp.Exchange) {
	query := e.URL.Query()
	if api.SocketKind(query.Get("kind")) == api.Flow {
		n.lendFlow(e)
		return
	}
	family, kind, known := api.SocketKind(query.Get("kind")).Numbers()
	count, _ := strconv.Atoi(query.Get("count"))
	if !known || count < 1 || count > api.MaxSockets {
		e.Text(http.StatusBadRequest,
			fmt.Sprintf("`kind` is tcp4, tcp6, udp4 or flow, and `count` is from 1 to %d\n", api.MaxSockets))
		return
	}
	transparent := false
	if query.Get("for") == api.ForOutsiders {
		if !n.isOwn() {
			e.Text(http.StatusForbidden, sharedNetwork)
			return
		}
		var err error
		transparent, err = n.prepare(family)
		if err != nil {
			e.Text(http.StatusConflict, err.Error()+"\n")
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
			e.Text(http.StatusServiceUnavailable, "make a socket: "+err.Error()+"\n")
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

// lendFlow connects the socket too, since only PID 1 can see where the app listens and can route the replies.
func (n *podNetwork) lendFlow(e *minihttp.Exchange) {
	client, clientErr := netip.ParseAddr(e.URL.Query().Get("client"))
	port, portErr := strconv.ParseUint(e.URL.Query().Get("port"), 10, 16)
	if clientErr != nil || portErr != nil || port == 0 {
		e.Text(http.StatusBadRequest, "a flow needs a `client` address, and a `port` from 1 to 65535\n")
		return
	}
	if !n.isOwn() {
		e.Text(http.StatusForbidden, sharedNetwork)
		return
	}
	fd, err := n.forwarder().ConnectUDP(client.Unmap(), int(port))
	if err != nil {
		e.Text(http.StatusConflict, err.Error()+"\n")
		return
	}
	n.sendSockets(e, false, fd)
	_ = unix.Close(fd)
}

func (n *podNetwork) sendSockets(e *minihttp.Exchange, transparent bool, sockets ...int) {
	var addresses []string
	if n != nil {
		addresses = n.spec.Network.Current().PodIPs
	}
	answer := fmt.Appendf(nil, "HTTP/1.1 204 No Content\r\nConnection: close\r\n%s: %s\r\n%s: %t\r\n\r\n",
		api.AddressesHeader, strings.Join(addresses, " "), api.TransparentHeader, transparent)
	// So short an answer fits in the socket's buffer, and cannot block.
	client, _ := e.Conn.(*net.UnixConn)
	_, _, _ = client.WriteMsgUnix(answer, unix.UnixRights(sockets...), nil)
}

func closeAll(descriptors []int) {
	for _, fd := range descriptors {
		_ = unix.Close(fd)
	}
}
