package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/network"
	"podinit/internal/control"
	"podinit/manifest"
	"podinit/stage0"
	hostnet "podinit/stage0/network"
)

// These routes of a namespace's socket are for what its controller does not run itself: lone pods, and workloads in
// the foreground.
const (
	// routeJoin takes a network.Request. Its answer passes the lease's descriptors, and the lease follows its head.
	routeJoin = "POST /v1/network/pods"
	// routeRelabel takes the same of a pod that has changed in place.
	routeRelabel = "PUT /v1/network/pods"
	// routeDrain takes a pod and a timeout, and answers when the pod can be told to stop.
	routeDrain = "POST /v1/network/drain"
	// routeOpenFront takes a network.Front and passes its socket. routeCloseFront takes its name.
	routeOpenFront  = "POST /v1/network/fronts"
	routeCloseFront = "DELETE /v1/network/fronts"
)

// Joiner returns what puts a pod of another process on its namespace's network. The pod then holds the controller.
func Joiner(root string, warn func(error)) hostnet.Joiner {
	return func(spec *manifest.Pod, namespace *os.File, settings hostnet.Settings) (hostnet.Membership, error) {
		n := Namespace{root, spec.Identity().Namespace}
		hold, err := n.Hold()
		if err != nil {
			return hostnet.Membership{}, err
		}
		defer func() { _ = hold.Close() }()
		lease, err := n.lease(network.NewRequest(spec, settings))
		if err != nil {
			return hostnet.Membership{}, err
		}
		membership, err := connect(lease, spec, namespace, warn)
		if err != nil {
			return membership, err
		}
		held, err := unix.FcntlInt(hold.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			membership.Held = append(membership.Held, held)
		}
		return membership, os.NewSyscallError("dup", err)
	}
}

func connect(lease *network.Lease, spec *manifest.Pod, namespace *os.File, warn func(error)) (hostnet.Membership, error) {
	if lease.Warning != "" {
		warn(errors.New(lease.Warning))
	}
	return lease.Connect(spec, namespace)
}

func (n Namespace) lease(request network.Request) (*network.Lease, error) {
	response, err := n.open(control.Request{Route: routeJoin, Body: asJSON(request), MaxFiles: network.LeaseDescriptors})
	if err != nil {
		return nil, err
	}
	defer response.Close()
	lease := &network.Lease{Descriptors: response.Files}
	if err := json.NewDecoder(response.Stream()).Decode(lease); err != nil {
		lease.Close()
		return nil, fmt.Errorf("join the network of namespace %s: its controller has ended: %w", n.Name, err)
	}
	return lease, nil
}

// Relabel tells the network of the new labels and ports of a lone pod that has changed in place. It does nothing if
// the pod is not on the network.
func Relabel(root string, spec *manifest.Pod) error {
	n := Namespace{root, spec.Identity().Namespace}
	if !(stage0.Root{Path: root}).HasNetwork(n.Name) {
		return nil
	}
	_, err := n.call(routeRelabel, asJSON(network.NewRequest(spec, hostnet.Settings{})))
	return err
}

// open is call for an answer that passes descriptors. The caller holds the controller.
func (n Namespace) open(r control.Request) (*control.Response, error) {
	r.Deadline = time.Now().Add(openTimeout)
	for ; time.Now().Before(r.Deadline); time.Sleep(resendInterval) {
		response, err := n.client().Open(r)
		if !errors.Is(err, control.ErrCutShort) && !errors.Is(err, control.ErrNotListening) {
			return response, err
		}
	}
	return nil, fmt.Errorf("the controller of namespace %s does not answer; %s may say why", n.Name, n.path(logFile))
}

// drain is network.Member's, through the socket. With no controller there is nothing to wait for.
func (n Namespace) drain(pod string, timeout time.Duration) <-chan struct{} {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = n.client().Call(control.Request{
			Route:    routeDrain,
			Query:    url.Values{"pod": {pod}, "timeout": {timeout.String()}},
			Deadline: time.Now().Add(timeout),
		})
	}()
	return drained
}
