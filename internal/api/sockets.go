package api

import "syscall"

// A SocketKind is what POST /v1/sockets is asked for.
type SocketKind string

// The kinds of socket that PID 1 passes to a client.
const (
	TCP4 SocketKind = "tcp4"
	TCP6 SocketKind = "tcp6"
	UDP4 SocketKind = "udp4"
	// Flow is one UDP socket that is already connected, from the query's `client` to its `port`.
	Flow SocketKind = "flow"
)

// ForOutsiders, as the query's `for`, has the pod prepare for clients from other hosts.
const ForOutsiders = "outsiders"

// The headers of an answer that carries sockets.
const (
	// AddressesHeader lists the pod's own addresses.
	AddressesHeader = "Pod-Addresses"
	// TransparentHeader is "true" if the sockets may be bound to any address.
	TransparentHeader = "Transparent"
)

// MaxSockets is the most that one answer carries.
const MaxSockets = 32

// Numbers gives the arguments of socket(2).
func (k SocketKind) Numbers() (family, kind int, known bool) {
	switch k {
	case TCP4:
		return syscall.AF_INET, syscall.SOCK_STREAM, true
	case TCP6:
		return syscall.AF_INET6, syscall.SOCK_STREAM, true
	case UDP4:
		return syscall.AF_INET, syscall.SOCK_DGRAM, true
	}
	return 0, 0, false
}
