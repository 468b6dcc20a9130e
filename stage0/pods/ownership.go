package pods

import (
	"os"

	"podinit/oci"
)

// Ownership ties a pod to the controller that runs it.
type Ownership struct {
	PreallocCache *oci.PreallocCache
	// Stdout and Stderr, if set, stand in for the controller's.
	Stdout, Stderr *os.File
	// Signals go to the PID 1 of a pod that is not detached.
	Signals chan os.Signal
	// Dismissed, if set, says that the pod is no longer wanted, which cuts a slow set-up short.
	Dismissed func() bool
}
