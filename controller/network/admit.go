package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/topology"
	"podinit/manifest"
	hostnet "podinit/stage0/network"
)

// A Request asks for a pod's place on the network. Its JSON passes from a launcher to the controller.
type Request struct {
	Pod topology.Pod `json:"pod"`
	// WayOut is what the network reaches out by, if this pod is the first to need that.
	WayOut hostnet.Settings `json:"wayOut"`
}

// NewRequest describes a pod that is about to start.
func NewRequest(spec *manifest.Pod, settings hostnet.Settings) Request {
	pod := topology.Pod{
		Name:        spec.Name,
		Hostname:    spec.Hostname,
		Subdomain:   spec.Subdomain,
		Labels:      spec.Labels,
		Attachments: spec.Attachments,
		Private:     settings.Name == hostnet.Private,
		HostNetwork: spec.HostNetwork,
		Lone:        spec.Workload() == nil,
		Grace:       spec.TerminationGracePeriodSeconds.Duration(),
	}
	if len(pod.Attachments) == 0 {
		pod.Attachments = []manifest.Attachment{{Network: manifest.DefaultNetwork}}
	}
	for _, app := range spec.Apps {
		named := slices.DeleteFunc(slices.Clone(app.Ports), func(port manifest.Port) bool { return port.Name == "" })
		pod.Ports = append(pod.Ports, named...)
	}
	for _, text := range spec.Upstreams() {
		// They are asked from the host, whose loopback interface is not the pod's to name.
		if server, _ := netip.ParseAddr(text); server.IsGlobalUnicast() {
			pod.Upstreams = append(pod.Upstreams, server)
		}
	}
	return Request{Pod: pod, WayOut: settings}
}

// Admit gives a pod an address, and returns once the rules know of it. The pod's launcher then calls the lease's Connect.
func (n *Network) Admit(request Request, foreign bool) (*Member, *Lease, error) {
	pod := &request.Pod
	lease := &Lease{}
	if err := n.start(); err != nil {
		return nil, nil, err
	}
	if pod.HostNetwork {
		pod.Address = hostnet.HostAddress()
	}
	n.mu.Lock()
	lease.Link.ReachesOut = !pod.HostNetwork && (&topology.Topology{Networks: n.networking.Networks}).ReachesOut(pod)
	n.mu.Unlock()
	if lease.Link.ReachesOut {
		warning, err := n.connect(request.WayOut)
		if err != nil {
			return nil, nil, err
		}
		lease.Warning = warning
	}
	m, err := n.add(pod, foreign)
	if err != nil {
		return nil, nil, err
	}
	lease.Link.Number = pod.Link
	err = n.apply()
	if err == nil && !pod.HostNetwork {
		err = n.complete(lease)
	}
	if err != nil {
		m.Leave()
		return nil, nil, err
	}
	return m, lease, nil
}

// add numbers the pod, and puts it in the place of any earlier one of its name.
func (n *Network) add(pod *topology.Pod, foreign bool) (*Member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if earlier := n.members[pod.Name]; earlier != nil {
		n.remove(earlier)
	}
	n.changes++
	if !pod.HostNetwork {
		pod.Link = n.numberFor(pod)
		if pod.Link == 0 {
			return nil, errors.New("the namespace's network has no address left")
		}
		pod.Address = n.addresses.plan().Address(pod.Link)
	}
	m := n.newMember(pod, foreign)
	n.members[pod.Name] = m
	return m, nil
}

// numberFor gives a pod with an alias the address of the one that it replaces, since programs such as nginx look a
// name up only once. It needs mu.
func (n *Network) numberFor(pod *topology.Pod) int {
	taken := map[int]bool{}
	for _, m := range n.members {
		taken[m.pod.Link] = true
	}
	for alias := firstAlias(pod); len(n.freed[alias]) > 0; {
		number := n.freed[alias][0]
		n.freed[alias] = n.freed[alias][1:]
		if !taken[number] {
			return number
		}
	}
	n.lastNumber = hub.PodNumbers().Next(n.lastNumber, func(number int) bool { return taken[number] })
	return n.lastNumber
}

// complete gives a lease all that does not depend on its pod.
func (n *Network) complete(lease *Lease) error {
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.live == nil {
		return errClosed
	}
	n.mu.Lock()
	lease.HostIPs, lease.Link.IPv6 = n.way.HostIPs, n.way.IPv6 && lease.Link.ReachesOut
	n.mu.Unlock()
	lease.Subnet, lease.Variables = n.live.hub.Plan.Subnet, serviceVariables(n.current.Load().Services)
	held, err := n.live.store.Share()
	if err != nil {
		return err
	}
	namespace, err := unix.FcntlInt(n.live.hub.Namespace.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		closeAll(held)
		return os.NewSyscallError("dup", err)
	}
	lease.Descriptors = append([]int{namespace}, held...)
	return nil
}

// connect gives the network a way out, unless it has one. With --net auto a failure is only a warning.
func (n *Network) connect(settings hostnet.Settings) (warning string, err error) {
	n.connecting.Lock()
	defer n.connecting.Unlock()
	if n.uplink != nil {
		return "", nil
	}
	n.applying.Lock()
	live := n.live
	n.applying.Unlock()
	if live == nil {
		return "", errClosed
	}
	if live.unfiltered != nil {
		err = fmt.Errorf("the namespace's network cannot reach out: %w", live.unfiltered)
		if settings.Name == hostnet.Auto {
			return err.Error(), nil
		}
		return "", err
	}
	n.uplink, err = hostnet.StartUplink(n.uplinkConfig(live), settings)
	if n.uplink != nil && err != nil {
		return err.Error(), nil
	}
	return "", err
}

func (n *Network) uplinkConfig(live *live) hostnet.UplinkConfig {
	return hostnet.UplinkConfig{
		Namespace: n.Namespace,
		Dir:       n.Dir,
		Network:   live.hub.Namespace,
		Warn:      n.Warn,
		Changed: func(state hostnet.UplinkState) {
			// An application under way may be storing the descriptors of the last state.
			n.applying.Lock()
			defer n.applying.Unlock()
			n.change(func() {
				n.way.Close()
				n.way = state
			})
			live.storeChanged = true
			n.applySoon()
		},
	}
}

func closeAll(descriptors []int) {
	for _, fd := range descriptors {
		_ = unix.Close(fd)
	}
}
