package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"podinit/controller/network"
	"podinit/internal/atomicfile"
	"podinit/internal/control"
	"podinit/manifest"
	"podinit/stage0"
	hostnet "podinit/stage0/network"

	"golang.org/x/sys/unix"
)

// This file is where the namespace's network meets its controller and its workloads.

// networkingFile, in a namespace's directory, is a storedNetworking.
const networkingFile = "networking.json"

// routeNetworking, on a namespace's socket, has the controller read networkingFile again.
const routeNetworking = "POST /v1/networking"

type storedNetworking struct {
	Version int `json:"version"`
	manifest.Networking
}

// Networking returns the Services, policies and networks that are stored for the namespace.
func (n Namespace) Networking() (manifest.Networking, error) {
	var stored storedNetworking
	err := load(n.path(networkingFile), &stored)
	return stored.Networking, err
}

// CheckNetworking refuses what this host cannot enforce, and warns of what --lenient lets pass. It changes nothing.
// The caller has called stage0.Host.Prepare.
func CheckNetworking(networking manifest.Networking, warn func(error)) error {
	return network.Check(networking, warn)
}

// SetNetworking replaces the namespace's Services, policies and networks. It returns once a controller that is
// running has acted on them, and starts none.
func (n Namespace) SetNetworking(networking manifest.Networking) error {
	if err := n.storeNetworking(networking); err != nil {
		return err
	}
	request := control.Request{Route: routeNetworking, Deadline: time.Now().Add(changeTimeout)}
	for ; ; time.Sleep(resendInterval) {
		_, err := n.client().Call(request)
		if errors.Is(err, errNoController) {
			return nil
		}
		if !errors.Is(err, control.ErrCutShort) {
			return err
		}
	}
}

func (n Namespace) storeNetworking(networking manifest.Networking) error {
	if len(networking.Services)+len(networking.Policies)+len(networking.Networks) == 0 {
		if err := os.Remove(n.path(networkingFile)); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(n.path(), 0o700); err != nil {
		return err
	}
	return keep(n.path(networkingFile), storedNetworking{formatVersion, networking}, atomicfile.Synced)
}

// namespaceNetwork is what the controller has of the network.
type namespaceNetwork struct {
	// Network is nil if err says why.
	*network.Network
	err       error
	lonePorts lonePorts
	// setting keeps an earlier content of networkingFile from being set after a later one.
	setting sync.Mutex
}

// recoverNetwork comes before the controller answers or adopts anything.
func (n *namespaceController) recoverNetwork() {
	// Without its policies, the network must take no pod.
	networking, err := n.Networking()
	if err == nil {
		n.network.Network, err = network.Open(network.Config{
			Root:      n.Root,
			Dir:       n.path("network"),
			Namespace: n.Name,
			Limits:    n.limits,
			Warn:      n.warnOfNetwork,
		}, networking)
	}
	if err != nil {
		n.network.err = fmt.Errorf("the network of namespace %s: %w", n.Name, err)
		return
	}
	for _, m := range n.network.Members() {
		if m.Foreign {
			go n.follow(m)
		}
	}
	_ = n.followLonePods()
}

// warnOfNetwork tells the workloads, or with none the controller's log.
func (n *namespaceController) warnOfNetwork(err error) {
	if len(n.all()) == 0 {
		_, _ = fmt.Fprintf(os.Stderr, "podinit: %v\n", err)
	}
	n.warn(err)
}

// follow returns when a pod that another process has launched has ended.
func (n *namespaceController) follow(m *network.Member) {
	m.Follow(func() {
		if err := n.followLonePods(); err != nil {
			n.warnOfNetwork(err)
		}
	})
}

// workloadsRecovered follows the adoption of all the workloads that an earlier controller ran.
func (n *namespaceController) workloadsRecovered() { n.parent.DropUnused(keptServicePorts) }

// answerNetwork answers a route of the namespace's socket that concerns the network, and reports whether it was one.
func (n *namespaceController) answerNetwork(e *control.Exchange) bool {
	answer := map[string]func(*control.Exchange) error{
		routeNetworking: n.answerNetworking,
		routeJoin:       n.answerJoin,
		routeRelabel:    n.answerRelabel,
		routeDrain:      n.answerDrain,
		routeOpenFront:  n.answerOpenFront,
		routeCloseFront: n.answerCloseFront,
	}[e.Route()]
	if answer == nil {
		return false
	}
	if !n.work.tryBegin() {
		// The client sends it again, to the successor.
		return true
	}
	defer n.work.end()
	err := n.network.err
	if err == nil {
		err = answer(e)
	}
	if err != nil {
		e.Error(control.StatusConflict, err.Error())
	}
	return true
}

func (n *namespaceController) answerNetworking(e *control.Exchange) error {
	n.network.setting.Lock()
	defer n.network.setting.Unlock()
	networking, err := n.Networking()
	if err != nil {
		return err
	}
	if err := errors.Join(n.network.Set(networking), n.followLonePods()); err != nil {
		return err
	}
	e.Text(control.StatusOK, "")
	return nil
}

func (n *namespaceController) answerJoin(e *control.Exchange) error {
	var request network.Request
	if json.Unmarshal(e.Body, &request) != nil || !manifest.IsName(request.Pod.Name) {
		return errors.New("the namespace's controller cannot read this request")
	}
	const foreign = true
	m, lease, err := n.network.Admit(request, foreign)
	if err != nil {
		return err
	}
	defer lease.Close()
	if err := n.followLonePods(); err != nil {
		m.Leave()
		_ = n.followLonePods()
		return err
	}
	go n.follow(m)
	e.PassFiles(lease.Descriptors)
	_ = e.Send(asJSON(lease))
	return nil
}

func (n *namespaceController) answerRelabel(e *control.Exchange) error {
	var request network.Request
	if err := json.Unmarshal(e.Body, &request); err != nil {
		return err
	}
	if m := n.network.Member(request.Pod.Name); m != nil && m.Foreign {
		if err := errors.Join(m.Relabel(request), n.followLonePods()); err != nil {
			return err
		}
	}
	e.Text(control.StatusOK, "")
	return nil
}

func (n *namespaceController) answerDrain(e *control.Exchange) error {
	timeout, err := time.ParseDuration(e.Query.Get("timeout"))
	if err != nil {
		return err
	}
	if m := n.network.Member(e.Query.Get("pod")); m != nil {
		<-m.Drain(timeout)
	}
	e.Text(control.StatusOK, "")
	return nil
}

func (n *namespaceController) answerOpenFront(e *control.Exchange) error {
	var front network.Front
	if json.Unmarshal(e.Body, &front) != nil || !manifest.IsName(front.Name) {
		return errors.New("the namespace's controller cannot read this request")
	}
	fd, err := n.network.OpenFront(front)
	if err != nil {
		return err
	}
	e.PassFiles([]int{fd})
	return unix.Close(fd)
}

func (n *namespaceController) answerCloseFront(e *control.Exchange) error {
	n.network.CloseFront(e.Query.Get("name"))
	e.Text(control.StatusOK, "")
	return nil
}

// retireNetwork stops accepting and changes nothing more, since a successor takes the network over. The
// connections that are open go on.
func (n *namespaceController) retireNetwork() {
	if n.network.err == nil {
		n.network.lonePorts.retire()
		n.network.Retire()
	}
}

// closeNetwork takes the network down, as the controller ends for good.
func (n *namespaceController) closeNetwork() {
	if n.network.err != nil {
		return
	}
	n.network.lonePorts.retire()
	n.network.Close()
	// The addresses are kept for as long as the Services are, or a Knative Service that may come back.
	if _, err := os.Stat(n.path(networkingFile)); errors.Is(err, os.ErrNotExist) && !n.isShuttingDown() {
		n.network.Forget()
	}
}

// joinNetwork readies the launch of a pod, on the goroutine that launches it.
func (c *controller) joinNetwork(_ *pod, _ *manifest.Pod, opts *stage0.Options) error {
	n, warn := c.group.namespace, opts.Warn
	switch {
	case !opts.Shared:
	case n == nil:
		opts.Join = Joiner(c.root, warn)
	case n.network.err != nil:
		return n.network.err
	default:
		opts.Join = func(spec *manifest.Pod, namespace *os.File, settings hostnet.Settings) (hostnet.Membership, error) {
			const foreign = false
			_, lease, err := n.network.Admit(network.NewRequest(spec, settings), foreign)
			if err != nil {
				return hostnet.Membership{}, err
			}
			return connect(lease, spec, namespace, warn)
		}
	}
	return nil
}

// member returns a pod's place on the network. It is nil if the pod has none, or this process does not keep the network.
func (c *controller) member(p *pod) *network.Member {
	n := c.group.namespace
	if n == nil || n.network.err != nil {
		return nil
	}
	// A lone pod may have taken the name of one that has ended.
	if m := n.network.Member(manifest.ParseKey(p.Name).Name); m != nil && !m.Foreign {
		return m
	}
	return nil
}

// tellNetwork follows each step, on the loop.
func (c *controller) tellNetwork() {
	for _, p := range c.live {
		c.tellNetworkOf(p)
	}
}

func (c *controller) tellNetworkOf(p *pod) {
	if m := c.member(p); m != nil && p.Begun && !p.awaitingStatus {
		m.SetState(p.Ready, p.Stopping)
	}
}

// drainNetwork sends a pod no more clients. The pod is told to stop once the channel, if any, is closed.
func (c *controller) drainNetwork(p *pod) <-chan struct{} {
	if c.group.namespace == nil && stage0.IsShared(c.desired.Settings.Network) {
		return c.namespace(nil).drain(manifest.ParseKey(p.Name).Name, c.grace(p))
	}
	m := c.member(p)
	if m == nil {
		return nil
	}
	// The pod that replaces it may have become ready in this very step.
	for _, other := range c.live {
		if other != p {
			c.tellNetworkOf(other)
		}
	}
	return m.Drain(c.grace(p))
}

// leaveNetwork follows a pod's end, on the loop.
func (c *controller) leaveNetwork(p *pod) {
	if m := c.member(p); m != nil {
		m.Leave()
	}
}
