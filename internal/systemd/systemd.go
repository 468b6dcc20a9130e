// Package systemd keeps podinit within the rules of a host that systemd runs.
//
// Notifications are datagrams, which this package sends itself. All that takes D-Bus is done
// on this process's behalf by a child, which runs package manager.
package systemd

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/fullcall"
	"podinit/internal/rootless"
)

// These are the ways in which Delegate can fall short.
const (
	// ErrNoManager means that no systemd serves this user.
	ErrNoManager = fullcall.Sentinel("systemd cannot be reached")
	// ErrWouldEscape means that podinit stays where it is, since a scope could not have its caller's limits.
	ErrWouldEscape = fullcall.Sentinel("the user's systemd cannot enforce a limit of podinit's caller")
	// ErrOtherSlice means that this process stays in its own delegated unit.
	ErrOtherSlice = fullcall.Sentinel("podinit stays in its unit; set Slice= there")
	// ErrNoStopper means that this process has its scope, but systemd will stop all of that at once.
	ErrNoStopper = fullcall.Sentinel("at shutdown the pod's apps will not stop in order")
)

// These name the calls that package manager answers.
const (
	DelegateCall = "systemd-delegate"
	ServiceCall  = "systemd-service"
	WeighCall    = "systemd-weigh"
)

const need = "talking to systemd"

// Booted reports whether systemd runs this host.
func Booted() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// A Placement says where the pods of this process belong.
type Placement struct {
	// Detached pods outlive their caller. Any others end with it, and keep its limits.
	Detached bool
	// Slice, if set, is the operator's choice for the scope.
	Slice string
	// Cgroup, if set, is the operator's choice for the pods, outside every unit.
	Cgroup string
}

// A Launcher is the process that a call is about.
type Launcher struct {
	Pid int
	// UID is that of its user, outside any user namespace.
	UID int
	// Name is what /proc will call it while its pods run.
	Name string
}

// A DelegateRequest is what Delegate sends.
type DelegateRequest struct {
	Placement
	Launcher Launcher
}

// Delegate sees to it that this process is in a unit whose cgroups are its own
// to manage. Unless it is already, it moves to a scope.
func Delegate(p Placement) error {
	call := fullcall.Call{Name: DelegateCall, Need: need}
	return call.Do(context.Background(), DelegateRequest{p, thisLauncher()}, nil)
}

// A ServiceReply holds the results of ServiceState.
type ServiceReply struct{ IsMain, Stopping bool }

// ServiceState reports whether this is the main process of a service, and if so
// whether systemd has been asked to stop or restart that.
func ServiceState() (isMain, stopping bool) {
	if InvocationID() == "" {
		return false, false
	}
	var reply ServiceReply
	call := fullcall.Call{Name: ServiceCall, Need: need}
	// If systemd cannot be asked, the pod's own exit code stands.
	_ = call.Do(context.Background(), thisLauncher(), &reply)
	return reply.IsMain, reply.Stopping
}

// InvocationID names the run of the service that this process belongs to. It is empty outside a service.
func InvocationID() string { return os.Getenv("INVOCATION_ID") }

func thisLauncher() Launcher {
	return Launcher{Pid: os.Getpid(), UID: rootless.UID(), Name: processName()}
}

// processName is what /proc will call this process. Without root, it is about to execute itself again.
func processName() string {
	const longest = 15
	if self, err := os.Executable(); err == nil && os.Geteuid() != 0 {
		name := filepath.Base(self)
		return name[:min(len(name), longest)]
	}
	name, _ := os.ReadFile("/proc/self/comm")
	return strings.TrimSuffix(string(name), "\n")
}
