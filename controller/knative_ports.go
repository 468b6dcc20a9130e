package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"podinit/controller/internal/activator"
	"podinit/manifest"
)

// An entrance is the ports on which a Knative Service's proxy listens.
type entrance struct {
	c           *controller
	doors       []door
	certificate *activator.Certificate
	portLimits
}

// A door's address is the one that was asked for, which may have the port 0.
type door struct {
	address string
	*activator.Server
}

// open binds what is new, and closes what is no longer wanted. With no port to
// publish, the kernel chooses one on loopback, and ownPort keeps it for a successor.
func (e *entrance) open(d *desired, ownPort *int) (err error) {
	var certificate *activator.Certificate
	if s := d.Settings.KindSettings; s.TLSCertificate != "" {
		if certificate, err = activator.LoadCertificate(s.TLSCertificate, s.TLSKey); err != nil {
			return err
		}
	}
	ports, spec := d.Ports(), d.Workload.Knative
	for _, port := range ports {
		if port.Protocol != "TCP" || string(port.Target) != strconv.Itoa(spec.Port) {
			return fmt.Errorf(
				"--publish: %s takes requests on TCP port %d only; use -p %d:%[2]d",
				d.Workload,
				spec.Port,
				port.HostPort,
			)
		}
	}
	if len(ports) == 0 {
		ports = []manifest.Published{{HostIP: "127.0.0.1", Protocol: "TCP"}}
	}
	var next []door
	for _, port := range ports {
		opened, err := e.doorAt(port, ownPort)
		if err != nil {
			closeOthers(next, e.doors)
			return err
		}
		next = append(next, opened)
	}
	for _, opened := range next {
		opened.Trust(d.Settings.TrustedProxies)
	}
	closeOthers(e.doors, next)
	e.doors, e.certificate = next, certificate
	return nil
}

func (e *entrance) doorAt(port manifest.Published, ownPort *int) (opened door, err error) {
	if i := slices.IndexFunc(e.doors, func(d door) bool { return d.address == port.Address() }); i >= 0 {
		return e.doors[i], nil
	}
	earlier := port
	if port.HostPort == 0 {
		earlier.HostPort = *ownPort
	}
	fd, err := e.c.bind(earlier)
	if err != nil && earlier.HostPort != port.HostPort {
		fd, err = e.c.bind(port)
	}
	opened.address = port.Address()
	if err == nil {
		opened.Server, err = activator.NewServer(fd, e.limitsOf(e.c, len(e.doors)+1))
	}
	if err == nil && port.HostPort == 0 {
		*ownPort = int(opened.Address().Port())
	}
	return opened, err
}

func closeOthers(doors, spared []door) {
	for _, d := range doors {
		if !slices.Contains(spared, d) {
			d.Close()
		}
	}
}

func (e *entrance) serve(dispatcher *activator.Dispatcher) {
	e.limitsOf(e.c, len(e.doors))
	for _, d := range e.doors {
		d.Serve(dispatcher, e.certificate)
	}
}

// url is that of the first port, as this host reaches it.
func (e *entrance) url() string {
	if len(e.doors) == 0 {
		return ""
	}
	scheme, address := "http://", e.doors[0].Address()
	if e.certificate != nil {
		scheme = "https://"
	}
	host := address.Addr().Unmap()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return scheme + netip.AddrPortFrom(host, address.Port()).String()
}

func (e *entrance) close() {
	var closing []<-chan struct{}
	for _, d := range e.doors {
		closing = append(closing, d.Close())
	}
	for _, closed := range closing {
		<-closed
	}
}
