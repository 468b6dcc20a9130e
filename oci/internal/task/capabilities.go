package task

import (
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// Capabilities has one bit for each capability, in the kernel's numbering.
type Capabilities uint64

// capabilityNames is made once, since each start looks names up many times.
var capabilityNames = sync.OnceValue(manifest.CapabilityNames)

// CapabilitiesOf returns the set of those names, with or without CAP_. It ignores ALL.
func CapabilitiesOf[Name ~string](names []Name) (set Capabilities) {
	known := capabilityNames()
	for _, name := range names {
		if bit := slices.Index(known, strings.TrimPrefix(string(name), "CAP_")); bit >= 0 {
			set |= 1 << bit
		}
	}
	return set
}

// Names lists the capabilities, each with CAP_.
func (s Capabilities) Names() (names []string) {
	for bit, name := range capabilityNames() {
		if s&(1<<bit) != 0 {
			names = append(names, "CAP_"+name)
		}
	}
	return names
}

func (s Capabilities) String() string { return strings.Join(s.Names(), ", ") }

// HeldCapabilities are this process's own, and so the most that an app can get.
func HeldCapabilities() Capabilities {
	var data [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
	return Capabilities(data[1].Effective)<<32 | Capabilities(data[0].Effective)
}

// MayExceedLimits reports whether a process with s may raise a hard rlimit or lower its OOM score. Neither
// heeds a user namespace.
func (s Capabilities) MayExceedLimits() bool {
	return s&(1<<unix.CAP_SYS_RESOURCE) != 0 && !userns.RunningInUserNS()
}
