package link

import (
	"bufio"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/link/internal/wire"
	"podinit/manifest"
	"podinit/oci"
)

// Config is all that PID 1 is told.
type Config struct {
	Pod *manifest.Pod
	// Host is nil for a pod without isolation.
	Host   *oci.Host
	Output Output
	// Detach has the pod outlive its launcher. Remove keeps no record of it.
	Detach, Remove bool
	// Owned says that the pod is a workload's.
	Owned bool
	// Dir is the pod's directory, for a pod without isolation.
	Dir string
	// LogBytes is the most that is stored of each app's output, and EventBytes,
	// unless 0, of the pod's events.
	LogBytes, EventBytes int
	Forwards             []Forward
	// Resolver, unless empty, are the sockets of a DNS relay.
	Resolver []int
	// NetworkUpdates, unless 0, is a socket on which the pod's network helper sends each NetworkUpdate.
	NetworkUpdates int
	// Locks are descriptors that PID 1 keeps open while it lives: locks, and the pipes whose
	// end stops pasta and the network helper.
	Locks []int
	// Leases are locks on the pod's images, which PID 1 keeps while it has a use for them.
	Leases []int
	// MetadataKey lets the appc pods of one state root check each other's signatures.
	MetadataKey []byte
}

// Forward is a socket in the host's network, to be relayed to a port of the pod.
type Forward struct {
	// Published is the port as the status shows it.
	Published api.PublishedPort
	FD, Port  int
	UDP       bool
}

// Output says what PID 1 writes, and where. A descriptor of 0 is none.
type Output struct {
	// LogFormat is prefix, raw or json.
	LogFormat      string
	Colour         bool
	Quiet          bool
	Result         int
	Events         int
	TerminationLog int
	// Journal is a socket to systemd's journal, which then takes all that would go to stdout and stderr.
	Journal int
	Console Console
	// Stdout and Stderr, unless 0, stand in for the inherited ones. They are those of an attached
	// workload, whose pods share them, so each line then names the pod.
	Stdout, Stderr int
}

// Encode gives the bytes that the launcher sends.
func (c *Config) Encode() []byte { return wire.Encode(c) }

// ReadConfig reads what Encode gave, and leaves the bytes after it in the reader.
func ReadConfig(reader *bufio.Reader) (*Config, error) { return wire.Decode[Config](reader) }

// Descriptors lists those that PID 1 must inherit, besides stdio and the link.
func (c *Config) Descriptors() []int {
	outputs := []int{c.Output.Result, c.Output.Events, c.Output.TerminationLog, c.Output.Stdout, c.Output.Stderr}
	all := slices.Concat(outputs, []int{c.Output.Journal, c.NetworkUpdates}, c.Locks, c.Leases, c.Resolver)
	for _, forward := range c.Forwards {
		all = append(all, forward.FD)
	}
	return slices.DeleteFunc(all, func(fd int) bool { return fd <= unix.Stderr })
}

// A NetworkUpdate is one message, in JSON, from the pod's network helper. One of its fields is set.
type NetworkUpdate struct {
	// Network replaces the pod's addresses and its resolv.conf.
	Network *manifest.Network `json:",omitempty"`
	// Resolver says that the sockets of a DNS relay come with the message, or only the host's if one is running.
	Resolver bool `json:",omitempty"`
	// PastaDevice is that of a new pasta. The descriptors that keep it alive come with the message.
	PastaDevice string `json:",omitempty"`
	Warning     string `json:",omitempty"`
}

// MaxNetworkUpdate is the size of the largest NetworkUpdate.
const MaxNetworkUpdate = 128 << 10
