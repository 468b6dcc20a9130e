// Package hostcalls is the full program as the child that does one job for a launcher or for a
// machine's init. Package fullcall describes such calls. Only the full program imports this package.
package hostcalls

import (
	"podinit/internal/fullcall"
	"podinit/internal/systemd"
	"podinit/internal/systemd/manager"
	"podinit/oci"
	"podinit/policy"
	"podinit/stage0/network"
	"podinit/stage0/network/cni"
	"podinit/vm"
	"podinit/vm/disks"
	"podinit/vm/netconf"
	"podinit/vm/netd"
)

// Serve takes over a process that was started for a call, and returns its exit code.
func Serve() (code int, taken bool) {
	var err error
	switch fullcall.Name() {
	case network.JoinCall:
		err = fullcall.Serve(cni.Join)
	case network.LeaveCall:
		err = fullcall.Serve(withoutReply(cni.Leave))
	case systemd.DelegateCall:
		err = fullcall.Serve(withoutReply(delegate))
	case systemd.ServiceCall:
		err = fullcall.Serve(manager.ServiceState)
	case systemd.WeighCall:
		err = fullcall.Serve(withoutReply(manager.WeighScope))
	case netconf.Call:
		err = netd.Serve()
	case vm.DiskCall:
		err = fullcall.Serve(withoutReply(disks.Ready))
	default:
		return 0, false
	}
	// An error means that the caller has gone, so there is nobody to tell.
	if err != nil {
		return policy.CodeInternal, true
	}
	return 0, true
}

func delegate(request systemd.DelegateRequest) error {
	return manager.Delegate(request, oci.LimitsLeft)
}

func withoutReply[Request any](handle func(Request) error) func(Request) (struct{}, error) {
	return func(request Request) (struct{}, error) { return struct{}{}, handle(request) }
}
