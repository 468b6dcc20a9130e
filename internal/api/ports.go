package api

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// EveryAddress is the BindAddress of a port that was published with none. As in `ss`, it stands for both families.
const EveryAddress = "*"

// A PublishedPort is a port of the host that leads to a pod or a workload.
type PublishedPort struct {
	// BindAddress is an address of the host, or EveryAddress.
	BindAddress string `json:"bindAddress"`
	HostPort    int    `json:"hostPort"`
	// ContainerPort is left out for a workload's port that names none of its latest template.
	ContainerPort int `json:"containerPort,omitempty"`
	// Protocol is TCP or UDP.
	Protocol string `json:"protocol"`
}

// Address is as in "127.0.0.1:8080/tcp" or "*:8080/tcp".
func (p PublishedPort) Address() string {
	return net.JoinHostPort(p.BindAddress, strconv.Itoa(p.HostPort)) + "/" + strings.ToLower(p.Protocol)
}

// String is as in "127.0.0.1:8080/tcp -> 80".
func (p PublishedPort) String() string { return p.Address() + " -> " + strconv.Itoa(p.ContainerPort) }

// Overlaps reports whether the two ports cannot both be bound.
func (p PublishedPort) Overlaps(other PublishedPort) bool {
	if p.HostPort != other.HostPort || p.Protocol != other.Protocol {
		return false
	}
	a, aErr := netip.ParseAddr(p.BindAddress)
	b, bErr := netip.ParseAddr(other.BindAddress)
	return aErr != nil || bErr != nil || covers(a.Unmap(), b.Unmap()) || covers(b.Unmap(), a.Unmap())
}

func covers(a, b netip.Addr) bool { return a == b || a.IsUnspecified() && (a.Is6() || b.Is4()) }
