// Package network gives a namespace one private network, with names, Service addresses and NetworkPolicies.
//
// The kernel holds the network, in a hub (package hub) with rules (package firewall). The namespace's controller
// keeps those in line with its pods, and serves names and HTTP. It may end at any moment: each pod's PID 1 holds
// the hub, its way out and its listening sockets (package fdstore), and a successor takes them back from there.
package network

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"podinit/controller/network/internal/firewall"
	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/topology"
	"podinit/internal/relay"
	"podinit/internal/rootless"
	"podinit/manifest"
	hostnet "podinit/stage0/network"
)

// Config says whose network it is.
type Config struct {
	// Root is the state root, and Dir the network's own directory, which is made when it is needed.
	Root, Dir string
	Namespace string
	// Limits bound the connections that pass through this process.
	Limits *relay.Limits
	Warn   func(error)
}

// A Network is one namespace's. Any goroutine may use it. It costs nothing until a pod joins.
type Network struct {
	Config
	// current is the topology that was last put into force.
	current atomic.Pointer[topology.Topology]

	// mu guards what is wanted. It is never held across a slow call.
	mu         sync.Mutex
	networking manifest.Networking
	addresses  addresses
	members    map[string]*Member
	fronts     map[string]*topology.Pod
	// lastNumber is the last that a pod got, and freed has those that pods with an alias gave back.
	lastNumber int
	freed      map[string][]int
	// way is the latest state of the way out.
	way hostnet.UplinkState
	// changes counts the changes to these fields.
	changes int

	// applying guards what has been done about it. It is taken before mu.
	applying sync.Mutex
	applied  int
	// live is nil until a pod joins.
	live   *live
	closed bool

	// connecting guards uplink, which is nil until a pod wants a way out. It is taken before applying.
	connecting sync.Mutex
	uplink     *hostnet.Uplink
}

var errClosed = errors.New("the namespace's controller is ending")

// Open returns the namespace's network. If pods are on it, Open takes it over as it is, and disturbs no connection.
func Open(config Config, networking manifest.Networking) (*Network, error) {
	n := &Network{
		Config:  config,
		members: map[string]*Member{},
		fronts:  map[string]*topology.Pod{},
		freed:   map[string][]int{},
	}
	if err := n.addresses.load(config.Dir); err != nil {
		return nil, err
	}
	n.networking = networking
	if err := n.recover(); err != nil {
		n.Warn(err)
	}
	return n, nil
}

// Set replaces the Services, policies and networks, and returns once they are in force. A network that has ended
// has nothing to enforce them on, and the next is opened with them.
func (n *Network) Set(networking manifest.Networking) error {
	n.change(func() { n.networking = networking })
	if err := n.apply(); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Services returns those that were last set.
func (n *Network) Services() []*manifest.Service {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.networking.Services
}

// change edits what is wanted. The caller then calls apply or applySoon.
func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.changes++
}

// Check refuses what this host cannot enforce, and warns of it where a policy is optional. It tries the rules in a
// namespace of its own, so without root it must be called in a user namespace.
func Check(networking manifest.Networking, warn func(error)) error {
	if len(networking.Policies) == 0 && len(networking.Networks) < 2 {
		return nil
	}
	plan := hub.ChoosePlan(hub.Plan{})
	h, err := hub.Create(plan)
	if err != nil {
		return fmt.Errorf("make the namespace's network: %w", err)
	}
	defer h.Close()
	rules := firewall.New(h.Inside)
	defer rules.Close()
	trial := &topology.Topology{Gateway: plan.Gateway(), Policies: networking.Policies}
	cause := rules.Apply(firewall.Plan{Topology: trial})
	if cause == nil {
		return nil
	}
	for _, policy := range networking.Policies {
		if policy.Optional {
			warn(fmt.Errorf("%s is not enforced on this host: %w", policy, cause))
		}
	}
	return refuseUnfiltered(networking, cause)
}

// refuseUnfiltered names what must not run on a host whose kernel cannot filter.
func refuseUnfiltered(networking manifest.Networking, cause error) error {
	required := func(policy *manifest.NetworkPolicy) bool { return !policy.Optional }
	if i := slices.IndexFunc(networking.Policies, required); i >= 0 {
		return fmt.Errorf("%s cannot be enforced on this host: %w; load the kernel's nf_tables module, "+
			"or run without the policy with --lenient", networking.Policies[i], cause)
	}
	if len(networking.Networks) > 1 {
		return fmt.Errorf("the networks %s and %s cannot be kept apart on this host: %w; load the kernel's "+
			"nf_tables module", networking.Networks[0].Name, networking.Networks[1].Name, cause)
	}
	return nil
}

// Retire leaves the network to a successor. The connections that this process has taken go on.
func (n *Network) Retire() {
	n.connecting.Lock()
	defer n.connecting.Unlock()
	if n.uplink != nil {
		n.uplink.Close()
		n.uplink = nil
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.live != nil {
		n.live.close()
	}
	n.live, n.closed = nil, true
	n.change(func() {
		n.way.Close()
		n.way = hostnet.UplinkState{}
	})
}

// exitTime is how long Close waits for a pod to end. A PID 1 that exits lets go of the controller before it lets
// go of its own name.
const exitTime = time.Second

// Close ends the network, unless a pod is still on it.
func (n *Network) Close() {
	inUse := slices.ContainsFunc(n.Members(), func(m *Member) bool {
		pod := m.handle()
		return pod.Live && !pod.AwaitEndWithin(exitTime)
	})
	n.connecting.Lock()
	if n.uplink != nil && !inUse {
		if err := n.uplink.Leave(); err != nil {
			n.Warn(err)
		}
	}
	n.connecting.Unlock()
	n.Retire()
	if !inUse {
		n.removeRoster()
		rootless.ForgetEnded(n.Root)
	}
}
