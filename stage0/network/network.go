// Package network gives a pod's network namespace a way out, through pasta or
// CNI plugins, and takes it away again however the pod has ended.
//
// The plugins are run by a child that is the full program, in package cni.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"podinit/internal/resolvconf"
	"podinit/manifest"
	"podinit/oci"
	"podinit/reaper"
	"podinit/stage0/internal/pidfd"
)

// The networks that podinit knows. Any other name is that of a CNI network.
const (
	Auto    = "auto"
	Private = "private"
	Host    = "host"
	Pasta   = "pasta"
	Bridge  = "bridge"
)

// Settings choose a network. Each zero field has a default, and that of Name is Private.
type Settings struct {
	Name string
	// PluginDirs hold CNI plugins, and ConfigDirs the files of named networks.
	PluginDirs, ConfigDirs []string
	BridgeSubnet           netip.Prefix
	// ServesDNS says that a workload's published port leads to the pod's port 53.
	ServesDNS bool
}

// A Request is one pod's.
type Request struct {
	Settings
	Pod *manifest.Pod
	// Published are the ports that PID 1 forwards.
	Published []manifest.Port
	// Dir is the pod's directory, which the caller has locked.
	Dir      string
	Prealloc *oci.Prealloc
	// Join, if set, puts the pod on its namespace's network.
	Join Joiner
	Warn func(error)
}

// An Attachment is a pod's place on its network. The launcher makes it, and the pod's network helper carries
// it on from its JSON form.
type Attachment struct {
	manifest.Network
	// DeathPipes are descriptors that PID 1 must hold: pasta and the helper are killed when their last copy is closed.
	DeathPipes []int `json:"-"`
	// Resolver are the sockets of a DNS relay, if the pod needs one.
	Resolver []int `json:"-"`
	// Updates, unless 0, is the socket on which PID 1 hears from the helper.
	Updates int `json:"-"`

	Settings                   Settings
	PodName, PodNamespace, Dir string
	HostNetwork                bool
	DNS                        dnsState
	// Joined is the network that the pod is on. It is empty while the pod waits for the host to get a route.
	Joined string
	Pastas []pasta

	// namespace is nil on the host's network.
	namespace *os.File
	// children are pasta and the helper, until they have been reaped.
	children sync.WaitGroup
	// offered are the name servers that the network itself names.
	offered resolvconf.Config
}

// PodInterface is the name of the pod's way out.
const PodInterface = "eth0"

// Attach connects the namespace in the request's prealloc. Even after an error the
// caller must call HandOver, and Detach when the pod has ended.
func Attach(r Request) (_ *Attachment, err error) {
	a := &Attachment{
		Settings:     r.Settings,
		PodName:      r.Pod.Name,
		PodNamespace: r.Pod.Namespace,
		Dir:          r.Dir,
		HostNetwork:  r.Pod.HostNetwork,
	}
	if r.Join != nil {
		if err := a.joinShared(r); err != nil || !a.HostNetwork {
			return a, err
		}
	}
	name := cmp.Or(r.Name, Private)
	if name == Private && !a.HostNetwork {
		return a, nil
	}
	a.DNS = r.dnsState()
	if !a.HostNetwork {
		a.namespace, err = r.Prealloc.Network()
		if err != nil {
			return a, err
		}
	}
	routes := readDefaultRoutes()
	switch {
	case a.HostNetwork:
	case name != Auto:
		if err := a.join(name, routes); err != nil {
			return a, err
		}
	case routes.exist():
		if err := a.joinAny(routes); err != nil {
			r.Warn(fmt.Errorf("the pod cannot reach out: %w; --net private silences this", err))
			return a, nil
		}
	}
	a.noteAddresses(routes)
	var warned string
	if err := a.provideDNS(false); err != nil {
		r.Warn(err)
		warned = err.Error()
	}
	if err := a.startHelper(r.Prealloc, warned); err != nil {
		r.Warn(fmt.Errorf("the pod will not follow the host's routes and resolver: start its network helper: %w", err))
	}
	return a, nil
}

// joinAny takes the first network that works.
func (a *Attachment) joinAny(routes defaultRoutes) error {
	pastaErr := a.join(Pasta, routes)
	if pastaErr == nil || !ownsNetwork() {
		return pastaErr
	}
	bridgeErr := a.join(Bridge, routes)
	if bridgeErr == nil {
		return nil
	}
	leaveErr := leaveCNI(a.Dir, a.namespace)
	return errors.Join(fmt.Errorf("%w; and %w", pastaErr, bridgeErr), leaveErr)
}

// join connects the pod to one network, and notes its addresses there.
func (a *Attachment) join(name string, routes defaultRoutes) (err error) {
	if name == Pasta {
		err = a.startPasta(routes)
	} else {
		err = a.joinCNI(name, routes)
	}
	if err != nil {
		return err
	}
	a.Joined = name
	return oci.InOtherNetwork(a.namespace, func() error {
		ReusePorts()
		if name != Pasta {
			a.PodIPs = addressesOf(net.InterfaceByName(PodInterface))
		}
		return nil
	})
}

// ReusePorts lets the calling thread's network namespace reuse the source ports of closed connections. By default
// only loopback's are, and a busy relay to the pod's address would run out. A pod that joins late keeps any value
// that its own sysctls have set.
func ReusePorts() {
	const setting, loopbackOnly = "/proc/sys/net/ipv4/tcp_tw_reuse", "2\n"
	if value, _ := os.ReadFile(setting); string(value) == loopbackOnly {
		_ = os.WriteFile(setting, []byte("1"), 0)
	}
}

// noteAddresses notes the host's addresses. While it has no route, the last ones stay.
func (a *Attachment) noteAddresses(routes defaultRoutes) {
	if len(routes.addresses) == 0 || !a.HostNetwork && a.Joined == "" {
		return
	}
	a.HostIPs = routes.addresses
	if a.HostNetwork {
		a.PodIPs = routes.addresses
	}
}

// reapLater reaps a child when it has ended. Detach waits for that.
func (a *Attachment) reapLater(pid int) {
	a.children.Go(func() {
		pidfd.AwaitExit(pid)
		_, _ = reaper.WaitFor(pid)
	})
}

// HandOver closes this process's copies of what PID 1 and the helper have inherited. Without a PID 1, that ends
// pasta and the helper.
func (a *Attachment) HandOver() {
	closeAll(slices.Concat(a.DeathPipes, a.Resolver, a.pastaDescriptors()))
	if a.Updates != 0 {
		_ = unix.Close(a.Updates)
	}
	a.DeathPipes, a.Resolver, a.Pastas, a.Updates = nil, nil, nil, 0
}

func closeAll(descriptors []int) {
	for _, fd := range descriptors {
		_ = unix.Close(fd)
	}
}

// Close lets go of the pod's namespace. It takes nil.
func (a *Attachment) Close() {
	if a != nil && a.namespace != nil {
		_ = a.namespace.Close()
	}
}

// Detach removes what the ended pod in dir had of a network, if anything. The
// attachment is nil for all but the pod's own launcher.
func Detach(dir string, a *Attachment) error {
	if a == nil {
		a = &Attachment{}
	}
	a.children.Wait()
	return leaveCNI(dir, a.namespace)
}
