package stage0

import (
	"podinit/policy"
	"podinit/stage0/network"
)

// AsNetworkHelper takes over a process that a launcher has started to keep a pod's network in line with the host's.
func AsNetworkHelper() (code int, taken bool) {
	if !network.IsHelper() {
		return 0, false
	}
	// The helper has no stderr. It has told the pod's PID 1 of the error, if it could.
	_ = network.RunHelper()
	return policy.CodeInternal, true
}
