package stage1

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage1/internal/forward"
)

const (
	// maxUpdateDescriptors is more than any message carries.
	maxUpdateDescriptors = 16
	// appDescriptors is what an app may need of PID 1's, with its next run, its probes and its hooks.
	appDescriptors = 16
)

// A podNetwork is PID 1's part in the pod's network: published ports, sockets for clients and the DNS relay.
type podNetwork struct {
	spec *manifest.Pod
	pod  *oci.Pod
	warn func(error)
	// forwarder is made at its first use, which most pods never have.
	forwarder func() *forward.Forwarder

	// published holds the host's sockets. After the start, it belongs to changes.
	published map[api.PublishedPort]io.Closer

	// After the start, these belong to the goroutine that takes updates.
	resolver *forward.Resolver
	// deathPipes keep each pasta alive, by its device.
	deathPipes map[string][]int
}

// startNetwork starts the relays that the launcher has made sockets for, and follows the network helper.
func startNetwork(config *link.Config, pod *oci.Pod, warn func(error)) (*podNetwork, error) {
	n := &podNetwork{spec: config.Pod, pod: pod, warn: warn, published: map[api.PublishedPort]io.Closer{}}
	reserved := len(config.Forwards) + len(config.Locks) + len(config.Leases)
	n.forwarder = sync.OnceValue(func() *forward.Forwarder {
		return forward.New(n.addresses, reserved+descriptorsOfApps(n.spec), warn)
	})
	if config.NetworkUpdates != 0 {
		n.spec.Network.AllowUpdates()
	}
	if len(config.Resolver) > 0 {
		if err := n.relayDNS(config.Resolver); err != nil {
			return nil, err
		}
	}
	if err := n.publish(config.Forwards); err != nil {
		return nil, err
	}
	if config.NetworkUpdates != 0 {
		go n.takeUpdates(config.NetworkUpdates)
	}
	return n, nil
}

// publish takes over the sockets of those forwards that have one.
func (n *podNetwork) publish(forwards []link.Forward) (errs error) {
	for _, f := range forwards {
		if f.FD == 0 {
			continue
		}
		socket, err := n.forwarder().Start(f.FD, f.UDP, f.Port)
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("publish port %d: %w", f.Port, err))
			continue
		}
		n.published[f.Published] = socket
	}
	return errs
}

// unpublishAllBut frees the host's other ports. n is nil for a pod without isolation.
func (n *podNetwork) unpublishAllBut(kept []link.Forward) {
	if n == nil {
		return
	}
	for port, socket := range n.published {
		if !slices.ContainsFunc(kept, func(f link.Forward) bool { return f.Published == port }) {
			_ = socket.Close()
			delete(n.published, port)
		}
	}
}

// descriptorsOfApps is how many of PID 1's descriptors the published ports must leave to the apps.
func descriptorsOfApps(spec *manifest.Pod) int {
	count := appDescriptors * len(spec.Apps)
	for _, app := range spec.Apps {
		for _, port := range app.Ports {
			if port.SocketActivated {
				count += max(port.Count, 1)
			}
		}
	}
	return count
}

func (n *podNetwork) addresses() []netip.Addr {
	return ingress.ParseAddresses(n.spec.Network.Current().PodIPs)
}

func (n *podNetwork) relayDNS(sockets []int) (err error) {
	if n.resolver == nil {
		n.resolver, err = forward.StartResolver(sockets...)
	} else {
		err = n.resolver.Redirect(sockets...)
	}
	if err != nil {
		return fmt.Errorf("relay DNS: %w", err)
	}
	return nil
}

// takeUpdates applies each update until the helper ends. Nothing can start another helper,
// since PID 1 has left the host's namespaces.
func (n *podNetwork) takeUpdates(fd int) {
	file := os.NewFile(uintptr(fd), "network helper")
	conn, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		n.warn(fmt.Errorf("listen to the pod's network helper: %w", err))
		return
	}
	defer func() { _ = conn.Close() }()
	helper, _ := conn.(*net.UnixConn)
	// Most pods never get an update, so the buffer is made when one has come.
	for awaitMessage(helper) {
		text, control := make([]byte, link.MaxNetworkUpdate), make([]byte, unix.CmsgSpace(4*maxUpdateDescriptors))
		length, controlLength, _, _, err := helper.ReadMsgUnix(text, control)
		var update link.NetworkUpdate
		if err == nil {
			err = json.Unmarshal(text[:length], &update)
		}
		if err == nil {
			err = n.apply(update, ingress.ReceivedDescriptors(control[:controlLength]))
		}
		if err != nil {
			n.warn(fmt.Errorf("follow the host's network: %w", err))
		}
	}
	n.warn(errors.New("the pod's network helper has ended, " +
		"so the pod no longer follows the host's routes and resolver"))
}

// awaitMessage waits for a message without taking it. It returns false at the socket's end.
func awaitMessage(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var length int
	err = raw.Read(func(fd uintptr) (done bool) {
		var first [1]byte
		var peekErr error
		length, _, peekErr = unix.Recvfrom(int(fd), first[:], unix.MSG_PEEK)
		return !errors.Is(peekErr, unix.EAGAIN)
	})
	return err == nil && length > 0
}

func (n *podNetwork) apply(update link.NetworkUpdate, descriptors []int) error {
	switch {
	case update.Resolver:
		return n.relayDNS(descriptors)
	case update.PastaDevice != "":
		if n.deathPipes == nil {
			n.deathPipes = map[string][]int{}
		}
		closeAll(n.deathPipes[update.PastaDevice])
		n.deathPipes[update.PastaDevice] = descriptors
	case update.Network != nil:
		// The files come first, so that whoever sees the new status finds them ready.
		err := n.pod.UpdateNetworkFiles(n.spec.Network.Current(), update.Network)
		n.spec.Network.Update(update.Network)
		return err
	default:
		n.warn(errors.New(update.Warning))
	}
	return nil
}
