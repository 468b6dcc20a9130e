// Package network gives a pod's network namespace a way out, through pasta or
// CNI plugins, and takes it away again however the pod has ended.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/reaper"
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
	Warn     func(error)
}

// An Attachment is a pod's place on its network. The launcher makes it, and the pod's network helper carries
// it on from its JSON form.
type Attachment struct {
	manifest.Network
	// Tether are descriptors that PID 1 must hold: pasta and the helper are killed when their last copy is closed.
	Tether []int `json:"-"`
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
	offered offeredDNS
}

// podInterface is the name of the pod's way out.
const podInterface = "eth0"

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
	way := defaultRoutes()
	switch {
	case a.HostNetwork:
	case name != Auto:
		if err := a.join(name, way); err != nil {
			return a, err
		}
	case way.exists():
		if err := a.joinAny(way); err != nil {
			warnOnce.Do(func() { r.Warn(fmt.Errorf("the pod cannot reach out: %w; --net private silences this", err)) })
			return a, nil
		}
	}
	a.noteAddresses(way)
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

// warnOnce keeps a process that starts many pods from repeating itself.
var warnOnce sync.Once

// joinAny takes the first network that works.
func (a *Attachment) joinAny(way wayOut) error {
	pastaErr := a.join(Pasta, way)
	if pastaErr == nil || !ownsNetwork() {
		return pastaErr
	}
	bridgeErr := a.join(Bridge, way)
	if bridgeErr == nil {
		return nil
	}
	leaveErr := leaveCNI(filepath.Join(a.Dir, recordDir), a.namespace)
	return errors.Join(fmt.Errorf("%w; and %w", pastaErr, bridgeErr), leaveErr)
}

func (a *Attachment) join(name string, way wayOut) (err error) {
	if name == Pasta {
		err = a.startPasta(way)
	} else {
		err = a.joinCNI(name, way)
	}
	if err != nil {
		return err
	}
	a.Joined = name
	return oci.InOtherNetwork(a.namespace, func() error {
		// By default only loopback's ports are reused, and a busy relay to the pod's address would run out.
		// A pod that joins late keeps any value that its own sysctls have set.
		const setting, loopbackOnly = "/proc/sys/net/ipv4/tcp_tw_reuse", "2\n"
		if value, _ := os.ReadFile(setting); string(value) == loopbackOnly {
			_ = os.WriteFile(setting, []byte("1"), 0)
		}
		if name != Pasta {
			a.PodIPs = addressesOf(podInterface)
		}
		return nil
	})
}

func (a *Attachment) joinCNI(name string, way wayOut) error {
	plan, err := a.plan(name, way)
	if err != nil {
		return err
	}
	if name == Bridge {
		if err := closeBridge(); err != nil {
			return err
		}
	}
	dir := filepath.Join(a.Dir, recordDir)
	if err := plan.store(dir); err != nil {
		return fmt.Errorf("record the pod's network: %w", err)
	}
	return a.add(dir)
}

// noteAddresses keeps the host's last addresses while it has no route.
func (a *Attachment) noteAddresses(way wayOut) {
	if len(way.addresses) == 0 || !a.HostNetwork && a.Joined == "" {
		return
	}
	a.HostIPs = way.addresses
	if a.HostNetwork {
		a.PodIPs = way.addresses
	}
}

// reapLater waits for a child in the runtime's poller, so that a process with many pods has no thread for each.
func (a *Attachment) reapLater(pid int) {
	a.children.Go(func() {
		if pidfd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK); err == nil {
			file := os.NewFile(uintptr(pidfd), "pidfd")
			if raw, err := file.SyscallConn(); err == nil {
				_ = raw.Read(func(fd uintptr) (done bool) { return isReadable(int(fd), 0) })
			}
			_ = file.Close()
		}
		_, _ = reaper.WaitFor(pid)
	})
}

func isReadable(fd int, timeout time.Duration) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// HandOver closes this process's copies of what PID 1 and the helper have inherited. Without a PID 1, that ends
// pasta and the helper.
func (a *Attachment) HandOver() {
	closeAll(slices.Concat(a.Tether, a.Resolver, a.pastaDescriptors()))
	if a.Updates != 0 {
		_ = unix.Close(a.Updates)
	}
	a.Tether, a.Resolver, a.Pastas, a.Updates = nil, nil, nil, 0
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
	return leaveCNI(filepath.Join(dir, recordDir), a.namespace)
}
