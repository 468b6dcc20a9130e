package compose

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// A Port is one of a workload's Ports, with where it is written.
type Port struct {
	Workload *manifest.Workload
	Index    int
	At       document.Place
	// IsOpen says that the host's port is yet to be chosen: from First to Last, or if they are 0 from all.
	IsOpen      bool
	First, Last int
}

// Published returns the workload's port.
func (p Port) Published() *manifest.Published { return &p.Workload.Ports[p.Index] }

func (s *service) readPorts() {
	list := s.at.Field("ports")
	switch container := &s.template.Container; {
	case len(list.Items()) == 0:
		return
	case s.pod.Has("hostNetwork"):
		s.Warnf(list, "is ignored, as under Docker: the service listens on the host's own network")
		return
	case container.NetworkOf != "":
		s.Errorf(list, "cannot be used with `network_mode: service:`; publish the port on the service that has the network")
		return
	}
	for _, at := range list.Items() {
		s.readPort(at)
	}
}

func (s *service) readPort(at document.Place) {
	const highest = 65535
	published := manifest.Published{
		Protocol: manifest.Protocol(strings.ToUpper(cmp.Or(at.Field("protocol").Text(), "tcp"))),
		Target:   manifest.PortRef(at.Field("target").Text()),
		Number:   integer(at.Field("target")),
	}
	if published.Protocol != "TCP" && published.Protocol != "UDP" {
		s.Refuse(at.Field("protocol"), "a port is TCP or UDP", false)
		return
	}
	if published.Number < 1 || published.Number > highest {
		s.Errorf(at.Field("target"), "the container's port must be from 1 to %d", highest)
	}
	if ip := at.Field("host_ip"); ip.Text() != "" {
		address, err := netip.ParseAddr(strings.Trim(ip.Text(), "[]"))
		if err != nil {
			s.Errorf(ip, "%q is not an IP address", ip.Text())
		}
		published.HostIP = address.String()
	}
	first, last, isRange := strings.Cut(cmp.Or(at.Field("published").Text(), "0"), "-")
	if !isRange {
		last = first
	}
	port := Port{Workload: s.w, Index: len(s.w.Ports), At: at}
	var firstErr, lastErr error
	port.First, firstErr = strconv.Atoi(first)
	port.Last, lastErr = strconv.Atoi(last)
	if firstErr != nil || lastErr != nil || port.First > port.Last || port.Last > highest {
		s.Errorf(at.Field("published"), "the host's port must be from 1 to %d, or a range such as 8000-8010", highest)
	}
	published.HostPort, port.IsOpen = port.First, port.First == 0 || port.First != port.Last
	s.w.Ports = append(s.w.Ports, published)
	s.result.Ports = append(s.result.Ports, port)
}

// checkPorts refuses a port of the host that is published twice.
func (r *reader) checkPorts() {
	earlier := map[int][]Port{}
	for _, port := range r.result.Ports {
		own := port.Published()
		if port.IsOpen {
			continue
		}
		for _, other := range earlier[own.HostPort] {
			if Overlap(*own, *other.Published()) {
				r.Errorf(port.At, "host port %s is also published by %s", own.Address(), other.At.Path())
			}
		}
		earlier[own.HostPort] = append(earlier[own.HostPort], port)
	}
}

// Overlap reports whether the kernel would refuse to bind both ports.
func Overlap(a, b manifest.Published) bool {
	covers := func(wide, narrow string) bool {
		return wide == "" || wide == narrow || wide == "0.0.0.0" && !strings.Contains(narrow, ":") ||
			wide == "::" && strings.Contains(narrow, ":")
	}
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol &&
		(covers(a.HostIP, b.HostIP) || covers(b.HostIP, a.HostIP))
}
