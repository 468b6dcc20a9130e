package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"podinit/controller/internal/activator"
	"podinit/manifest"
)

// listeners are the ports on which a Knative Service's proxy listens.
type listeners struct {
	c           *controller
	open        []listener
	certificate *activator.Certificate
	// front is its port on the namespace's network.
	front front
}

// listener is one of those ports. Its address is the one that was asked for, which may have the port 0.
type listener struct {
	address string
	*activator.Server
}

// listen binds what is new, and closes what is no longer wanted. With no port to
// publish, the kernel chooses one on loopback, and ownPort keeps it for a successor.
func (e *listeners) listen(d *desired, ownPort *int) (err error) {
	var certificate *activator.Certificate
	if s := d.Settings.KindSettings; s.TLSCertificate != "" {
		if certificate, err = activator.LoadCertificate(s.TLSCertificate, s.TLSKey); err != nil {
			return err
		}
	}
	ports, spec := d.Ports(), d.Workload.Knative
	for _, port := range ports {
		if port.Protocol != "TCP" || string(port.Target) != strconv.Itoa(spec.Port) {
			return fmt.Errorf("--publish: %s takes requests on TCP port %d only; use -p %d:%[2]d",
				d.Workload, spec.Port, port.HostPort)
		}
	}
	if len(ports) == 0 {
		ports = []manifest.Published{{HostIP: "127.0.0.1", Protocol: "TCP"}}
	}
	var next []listener
	for _, port := range ports {
		opened, err := e.listenAt(port, ownPort)
		if err != nil {
			e.closeOthers(next, e.open)
			return err
		}
		next = append(next, opened)
	}
	for _, opened := range next {
		opened.Trust(d.Settings.TrustedProxies)
	}
	e.closeOthers(e.open, next)
	e.open, e.certificate = next, certificate
	return nil
}

// listenAt returns the listener of a port, and binds it if it is new.
func (e *listeners) listenAt(port manifest.Published, ownPort *int) (opened listener, err error) {
	if i := slices.IndexFunc(e.open, func(d listener) bool { return d.address == port.Address() }); i >= 0 {
		return e.open[i], nil
	}
	earlier := port
	if port.HostPort == 0 {
		earlier.HostPort = *ownPort
	}
	fd, err := e.c.bindAs(port.Address(), earlier)
	if err != nil && earlier.HostPort != port.HostPort {
		fd, err = e.c.bind(port)
	}
	opened.address = port.Address()
	if err == nil {
		opened.Server, err = activator.NewServer(fd, e.c.portLimits(len(e.open)+1))
	}
	if err == nil && port.HostPort == 0 {
		*ownPort = int(opened.Address().Port())
	}
	return opened, err
}

func (e *listeners) closeOthers(open, spared []listener) {
	for _, d := range open {
		if !slices.Contains(spared, d) {
			e.c.unbind(d.address)
			d.Close()
		}
	}
}

func (e *listeners) serve(dispatcher *activator.Dispatcher) {
	e.c.portLimits(len(e.open))
	for _, d := range e.open {
		d.Serve(dispatcher, e.certificate)
	}
	e.front.serve(e.c, dispatcher)
}

// url returns the URL of the first port, as this host reaches it.
func (e *listeners) url() string {
	if len(e.open) == 0 {
		return ""
	}
	scheme, address := "http://", e.open[0].Address()
	if e.certificate != nil {
		scheme = "https://"
	}
	host := address.Addr().Unmap()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return scheme + netip.AddrPortFrom(host, address.Port()).String()
}

func (e *listeners) close() {
	closing := e.front.close()
	for _, d := range e.open {
		closing = append(closing, d.Close())
	}
	for _, closed := range closing {
		<-closed
	}
}
