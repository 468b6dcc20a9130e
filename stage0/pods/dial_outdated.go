package pods

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
	"podinit/oci"
)

// A pod that an earlier release started passes only ordinary sockets, from which every client would look local.
// For such a pod the Dialer enters the network namespace, and does PID 1's part itself.

func (d *Dialer) describeOutdated() (*podNetwork, error) {
	pod := d.pod
	status, err := pod.Status()
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, own := range status.Status.PodIPs {
		addresses = append(addresses, own.IP)
	}
	return &podNetwork{addresses: ingress.ParseAddresses(addresses), router: ingress.NewRouter(d.warn)}, nil
}

func (d *Dialer) warn(err error) {
	if d.Warn != nil {
		d.Warn(err)
	}
}

// inNetwork does work in the pod's network namespace. Only root may enter it, since each command of an ordinary
// user has a user namespace of its own.
func (d *Dialer) inNetwork(work func() error) error {
	socket, _, err := d.socket(stockKind{kind: api.TCP4})
	if err != nil {
		return err
	}
	fd, err := unix.IoctlRetInt(socket, unix.SIOCGSKNS)
	_ = unix.Close(socket)
	if err != nil {
		d.warn(errOutdated)
		return fmt.Errorf("%w: enter its network: %w", ingress.ErrLocalOnly, err)
	}
	namespace := os.NewFile(uintptr(fd), "network namespace")
	defer func() { _ = namespace.Close() }()
	return oci.InOtherNetwork(namespace, work)
}

var errOutdated = errors.New("pods that an older podinit started would take every client for local, " +
	"so they get none from other hosts; `podinit stop` each of them, and a new one takes its place")

// connectOutdatedUDP makes the socket of a flow, as a newer PID 1 would.
func (d *Dialer) connectOutdatedUDP(network *podNetwork, client netip.Addr, port int) (fd int, err error) {
	if !client.IsLoopback() {
		paths := ingress.Paths(client, network.addresses)
		err = d.inNetwork(func() (err error) {
			fd, err = network.router.DialUDP(ingress.ChooseUDP(paths, ingress.BoundUDP(port)), port)
			return err
		})
		return fd, err
	}
	// Wherever the app listens on it, replies to the pod's first IPv4 address come from that address.
	target := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if i := slices.IndexFunc(network.addresses, netip.Addr.Is4); i >= 0 {
		target = network.addresses[i]
	}
	fd, _, err = d.socket(stockKind{kind: api.UDP4})
	if err != nil {
		return -1, err
	}
	if err := (ingress.Path{Source: target, Target: target}).ConnectUDP(fd, port); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
