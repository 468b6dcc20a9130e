package controller

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/activator"
	"podinit/controller/network"
	"podinit/internal/control"
	"podinit/stage0"
)

// A front is the port by which the pods of its namespace reach a Knative Service. It speaks no TLS.
type front struct {
	c *controller
	// described is what the network was last told.
	described network.Front
	server    *activator.Server
	// hold keeps the namespace's controller for a workload in the foreground, even with no pod.
	hold *os.File
}

// serve opens the port, or tells the network of the current revision's labels.
func (f *front) serve(c *controller, dispatcher *activator.Dispatcher) {
	f.c = c
	if !stage0.IsShared(c.desired.Settings.Network) {
		f.close()
		return
	}
	sample := c.sample(c.current().Hash)
	wanted := network.Front{Name: c.bareName(), Labels: sample.Labels, Port: c.desired.Workload.Knative.Port}
	if reflect.DeepEqual(wanted, f.described) {
		return
	}
	fd, err := f.open(wanted)
	switch {
	case err != nil:
	case f.server != nil:
		_ = unix.Close(fd)
	default:
		f.server, err = activator.NewServer(fd, c.group.limits)
	}
	if err != nil {
		c.reporter.warn(fmt.Errorf("it has no name on the namespace's network: %w", err))
		return
	}
	f.described = wanted
	f.server.Serve(dispatcher, nil)
}

func (f *front) open(wanted network.Front) (fd int, err error) {
	if n := f.c.group.namespace; n != nil {
		if n.network.err != nil {
			return -1, n.network.err
		}
		return n.network.OpenFront(wanted)
	}
	n := f.c.namespace(nil)
	if f.hold == nil {
		f.hold, err = n.Hold()
		if err != nil {
			return -1, err
		}
	}
	response, err := n.open(control.Request{Route: routeOpenFront, Body: asJSON(wanted), MaxFiles: 1})
	if err != nil {
		return -1, err
	}
	response.Close()
	if len(response.Files) == 0 {
		return -1, errors.New("no descriptor is free to receive its socket")
	}
	return response.Files[0], nil
}

// close takes the name off the network. It returns what is closed when the last requests have been answered.
func (f *front) close() (closing []<-chan struct{}) {
	if f.server != nil {
		closing = append(closing, f.server.Close())
		if n := f.c.group.namespace; n != nil {
			n.network.CloseFront(f.described.Name)
		} else {
			_, _ = f.c.namespace(nil).client().Call(control.Request{
				Route:    routeCloseFront,
				Query:    url.Values{"name": {f.described.Name}},
				Deadline: time.Now().Add(dialTimeout),
			})
		}
	}
	_ = f.hold.Close()
	*f = front{}
	return closing
}
