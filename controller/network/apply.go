package network

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/topology"
	"podinit/internal/atomicfile"
	"podinit/manifest"
)

// retryInterval spaces out the tries at a change that the kernel or the disk has refused.
const retryInterval = time.Second

// A snapshot is what is wanted at one moment.
type snapshot struct {
	*topology.Topology
	changes    int
	networking manifest.Networking
	members    map[string]*Member
	notHTTP    []string
	// addresses is the text of their file.
	addresses []byte
	roster    roster
}

// applySoon is apply for a caller that must not block.
func (n *Network) applySoon() { go func() { _ = n.apply() }() }

// apply puts all changes so far into force. Callers that wait for one another share the work.
func (n *Network) apply() error {
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.closed {
		return errClosed
	}
	n.mu.Lock()
	current := n.applied == n.changes
	n.mu.Unlock()
	if current || n.live == nil {
		return nil
	}
	s := n.snapshot()
	// Addresses are stored before any pod can learn them. A full disk must not keep a dead pod in a rotation.
	err := n.write(addressesFile, s.addresses, atomicfile.Synced)
	n.current.Store(s.Topology)
	n.applyIPv6(s)
	err = errors.Join(err, n.applyPorts(s), n.updateStore(), n.writeRoster(s.roster))
	if err != nil {
		err = fmt.Errorf("the namespace's network: %w", err)
		n.retryLater(err)
		return err
	}
	n.applied, n.live.lastError = s.changes, ""
	return nil
}

// retryLater needs applying.
func (n *Network) retryLater(err error) {
	if err.Error() != n.live.lastError {
		n.live.lastError = err.Error()
		n.Warn(err)
	}
	if n.live.retry == nil {
		n.live.retry = time.AfterFunc(retryInterval, func() { _ = n.apply() })
	}
	n.live.retry.Reset(retryInterval)
}

func (n *Network) snapshot() *snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	plan := n.addresses.plan()
	t := &topology.Topology{
		Namespace: n.Namespace,
		Subnet:    plan.Subnet,
		Gateway:   plan.Gateway(),
		Services:  n.services(),
		Policies:  n.networking.Policies,
		Networks:  n.networking.Networks,
	}
	if n.live.unfiltered != nil {
		// The balancer must not enforce what the kernel cannot, and the user has been told will not be.
		t.Policies = nil
	}
	if len(n.way.HostIPs) > 0 {
		t.Host, _ = netip.ParseAddr(n.way.HostIPs[0])
	}
	s := &snapshot{
		Topology:   t,
		changes:    n.changes,
		networking: n.networking,
		members:    maps.Clone(n.members),
		notHTTP:    slices.Clone(n.addresses.NotHTTP),
		roster:     roster{Version: formatVersion, LastNumber: n.lastNumber, Fronts: maps.Clone(n.fronts)},
	}
	for _, name := range slices.Sorted(maps.Keys(n.members)) {
		m := n.members[name]
		t.Pods = append(t.Pods, m.pod)
		s.roster.Pods = append(s.roster.Pods, rosterEntry{m.pod, m.Foreign})
	}
	s.addresses, _ = json.Marshal(n.addresses)
	return s
}

// services lists the Services and the fronts in order, with their addresses. It needs mu.
func (n *Network) services() (all []*topology.Service) {
	for _, service := range n.networking.Services {
		if n.fronts[service.Name] == nil {
			all = append(all, &topology.Service{Service: service})
		}
	}
	for name, behind := range n.fronts {
		all = append(all, &topology.Service{Service: frontService(name), Behind: behind})
	}
	slices.SortFunc(all, func(a, b *topology.Service) int { return cmp.Compare(a.Name, b.Name) })
	var addressed []string
	for _, service := range all {
		if service.HasAddress() {
			addressed = append(addressed, service.Name)
		}
	}
	n.addresses.assign(addressed)
	n.addresses.NotHTTP = slices.DeleteFunc(n.addresses.NotHTTP, func(port string) bool {
		name, _, _ := strings.Cut(port, ":")
		return !slices.Contains(addressed, name)
	})
	for _, service := range all {
		if number := n.addresses.Services[service.Name]; number != 0 && service.HasAddress() {
			service.Address = n.addresses.plan().Address(number)
		}
	}
	return all
}

// write replaces one of the network's files, unless it has that text. It needs applying.
func (n *Network) write(name string, text []byte, durability atomicfile.Durability) error {
	if bytes.Equal(n.live.written[name], text) {
		return nil
	}
	if err := atomicfile.Write(filepath.Join(n.Dir, name), text, 0o600, durability); err != nil {
		return err
	}
	n.live.written[name] = text
	return nil
}

// applyIPv6 gives the pods that are running a way out over IPv6, when the host has first got one.
func (n *Network) applyIPv6(s *snapshot) {
	n.mu.Lock()
	available := n.way.IPv6
	n.mu.Unlock()
	if !available || n.live.hasIPv6 {
		return
	}
	n.live.hasIPv6, n.live.storeChanged = true, true
	for _, pod := range s.Pods {
		if pod.HostNetwork || !s.ReachesOut(pod) {
			continue
		}
		// A pod that has yet to begin gets it from its lease.
		pid := s.members[pod.Name].handle().InitPid()
		if pid == 0 {
			continue
		}
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
		if err == nil {
			err = n.live.hub.AddIPv6(namespace, hub.Link{Number: pod.Link})
			_ = namespace.Close()
		}
		if err != nil {
			n.Warn(fmt.Errorf("pod %s: %w", pod.Name, err))
		}
	}
}
