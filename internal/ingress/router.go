package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A socket that speaks for a client is transparent, so that it may bind the client's address, and carries a mark.
// The kernel copies the mark to the socket that the app accepts, and to any reset or ICMP error, and a rule
// delivers all that is marked locally. The pod's own connections to the same host have no mark, and go out.
const (
	mark = 0x706f64
	// markedTable has one route, which makes every address local.
	markedTable = 7001
	// loopbackIndex is that of "lo" in every network namespace.
	loopbackIndex = 1
)

// A Router prepares the calling thread's network namespace, which must be one pod's own at every call. It changes
// nothing until the first outside client comes. Any goroutine may use it.
type Router struct {
	warn   func(error)
	v4, v6 family

	mu    sync.Mutex
	flows flowRoutes
}

// A family is what has been prepared for IPv4 or IPv6.
type family struct {
	once sync.Once
	// transparent is false if only the stand-in can be used, and err is set if not even that.
	transparent bool
	err         error
}

// NewRouter calls warn when this host cannot show an app its clients' addresses.
func NewRouter(warn func(error)) *Router { return &Router{warn: warn} }

// Prepare readies the family of an address for outside clients. It reports whether their own addresses can be
// used, or only the stand-in.
func (r *Router) Prepare(address netip.Addr) (transparent bool, err error) {
	f := &r.v6
	if address.Is4() {
		f = &r.v4
	}
	f.once.Do(func() {
		f.err = addStandIn(address)
		if f.err != nil {
			// A pod that has no IPv6 has no app that listens on it either.
			if address.Is4() {
				r.warn(fmt.Errorf("published ports refuse clients from other hosts: %w", f.err))
			}
			return
		}
		err := routeMarked(address)
		f.transparent = err == nil
		if err != nil {
			r.warn(fmt.Errorf("apps see the clients of published ports as %s: %w", StandIn(address), err))
		}
	})
	return f.transparent, f.err
}

// addStandIn makes the stand-in of an address's family local.
func addStandIn(address netip.Addr) error {
	standIn := StandIn(address)
	if err := addLocal(hostPrefix(standIn), unix.RT_TABLE_LOCAL); err != nil {
		return fmt.Errorf("add a route to %s: %w", standIn, err)
	}
	return nil
}

func hostPrefix(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// addLocal delivers a prefix within the pod. A socket that is bound to a device takes only that device's routes,
// and its replies would leave the pod, so each device gets one. A device that lacks the family refuses it.
func addLocal(prefix netip.Prefix, table int) error {
	if err := replaceRoute(localRoute(prefix, table, loopbackIndex)); err != nil {
		return err
	}
	for _, device := range otherDevices() {
		_ = replaceRoute(localRoute(prefix, table, device))
	}
	return nil
}

func removeLocal(prefix netip.Prefix, table int, devices []int) {
	for _, device := range append([]int{loopbackIndex}, devices...) {
		_ = deleteRoute(localRoute(prefix, table, device))
	}
}

func otherDevices() (indexes []int) {
	devices, _ := net.Interfaces()
	for _, device := range devices {
		if device.Index != loopbackIndex && device.Flags&net.FlagUp != 0 {
			indexes = append(indexes, device.Index)
		}
	}
	return indexes
}

// routeMarked delivers within the pod all that carries the mark.
func routeMarked(address netip.Addr) error {
	fd, err := TransparentSocket(familyOf(address), unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	_ = unix.Close(fd)
	rule := newRule(address, markedTable).withNumber(unix.FRA_FWMARK, mark)
	if err := addRule(rule); err != nil {
		return err
	}
	if err := addLocal(netip.PrefixFrom(address, 0), markedTable); err != nil {
		return fmt.Errorf("add a route: %w", err)
	}
	reflect := "/proc/sys/net/ipv6/fwmark_reflect"
	if address.Is4() {
		reflect = "/proc/sys/net/ipv4/fwmark_reflect"
	}
	// This setting is for both families.
	const accept = "/proc/sys/net/ipv4/tcp_fwmark_accept"
	return cmp.Or(os.WriteFile(reflect, []byte("1"), 0), os.WriteFile(accept, []byte("1"), 0))
}

// Socket makes an ordinary non-blocking socket.
func Socket(family, kind int) (int, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	return fd, os.NewSyscallError("socket", err)
}

// TransparentSocket makes a socket that can speak for any client, once Prepare has reported so.
func TransparentSocket(family, kind int) (int, error) {
	fd, err := Socket(family, kind)
	if err != nil {
		return -1, err
	}
	// IP_TRANSPARENT and IPV6_TRANSPARENT set the same flag.
	err = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1)
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, mark)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("make a transparent socket: %w", err)
	}
	return fd, nil
}

// DialTCP tries each path in turn.
func (r *Router) DialTCP(paths []Path, port int) (conn *net.TCPConn, err error) {
	for _, path := range paths {
		conn, err = r.dialTCP(path, port)
		if err == nil || errors.Is(err, unix.ETIMEDOUT) {
			break
		}
	}
	return conn, err
}

func (r *Router) dialTCP(path Path, port int) (*net.TCPConn, error) {
	socket := Socket
	if path.Outside() {
		transparent, err := r.Prepare(path.Target)
		if err != nil {
			return nil, err
		}
		if transparent {
			socket = TransparentSocket
		} else {
			path = path.WithStandIn()
		}
	}
	fd, err := socket(path.Family(), unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	return path.ConnectTCP(fd, port, 0)
}
