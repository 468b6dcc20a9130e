package controller

import (
	"errors"
	"os"
	"time"

	"podinit/internal/atomicfile"
	"podinit/internal/control"
	"podinit/manifest"
	"podinit/stage0"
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
type namespaceNetwork struct{}

// recoverNetwork comes before the controller answers or adopts anything.
func (n *namespaceController) recoverNetwork() {}

// workloadsRecovered follows the adoption of all the workloads that an earlier controller ran.
func (n *namespaceController) workloadsRecovered() {}

// answerNetwork answers a route of the namespace's socket that concerns the network, and reports whether it was one.
func (n *namespaceController) answerNetwork(e *control.Exchange) bool {
	if e.Route() != routeNetworking {
		return false
	}
	e.Text(control.StatusOK, "")
	return true
}

// retireNetwork stops accepting and changes nothing more, since a successor takes the network over. The
// connections that are open go on.
func (n *namespaceController) retireNetwork() {}

// closeNetwork takes the network down, as the controller ends for good.
func (n *namespaceController) closeNetwork() {}

// joinNetwork readies the launch of a pod, on the goroutine that launches it. c.group.namespace is nil for
// a workload in the foreground.
func (c *controller) joinNetwork(*pod, *manifest.Pod, *stage0.Options) error { return nil }

// tellNetwork follows each step, on the loop. It finds in c.live which pods have begun, are ready or are stopping.
func (c *controller) tellNetwork() {}

// drainNetwork sends a pod no more clients. The pod is told to stop once the channel, if any, is closed.
func (c *controller) drainNetwork(*pod) <-chan struct{} { return nil }

// leaveNetwork follows a pod's end, on the loop.
func (c *controller) leaveNetwork(*pod) {}
