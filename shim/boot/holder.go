package boot

import "C" // This links holder.c.

import (
	"podinit/oci"
	"podinit/oci/managed"
)

// Holder returns what runs in place of a sandbox's pause program. It is nil for a podinit that needs
// shared libraries, which the pause image lacks.
func Holder() *managed.StandIn {
	if oci.NeedsSharedLibraries() {
		return nil
	}
	return &managed.StandIn{Argv: []string{"podinit", "sandbox"}, Env: []string{"_PODINIT_HOLDER=1"}}
}
