// Package kernel finds out which syscalls there are, and changes the settings of the calling thread's
// namespaces.
package kernel

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

// A Call is a syscall that an old kernel or an old seccomp profile lacks.
type Call struct {
	name   string
	number uintptr
	// privileged says that the kernel may ask for a capability before it looks at the arguments.
	privileged bool
}

// PidfdCalls are needed to signal a process safely.
func PidfdCalls() []Call {
	return []Call{{"pidfd_open", unix.SYS_PIDFD_OPEN, false}, {"pidfd_send_signal", unix.SYS_PIDFD_SEND_SIGNAL, false}}
}

// SpawnCalls are needed to fork with a plan.
func SpawnCalls() []Call {
	return append(PidfdCalls(), Call{"close_range", unix.SYS_CLOSE_RANGE, false})
}

// PodCalls are needed to make a pod.
func PodCalls() []Call {
	return append([]Call{
		{"mount_setattr", unix.SYS_MOUNT_SETATTR, false}, {"openat2", unix.SYS_OPENAT2, false},
		{"open_tree", unix.SYS_OPEN_TREE, true}, {"move_mount", unix.SYS_MOVE_MOUNT, true},
	}, SpawnCalls()...)
}

// FastBundleCalls are needed for the fast engine to run a bundle.
func FastBundleCalls() []Call {
	return append(PodCalls(), Call{"fsopen", unix.SYS_FSOPEN, true}, Call{"memfd_create", unix.SYS_MEMFD_CREATE, false})
}

// FirstMissing names the first of calls that is not available, or returns "". It makes each with arguments
// that no kernel accepts. Old profiles answer EPERM for a syscall that they do not know.
func FirstMissing(calls []Call) (name string) {
	const bad = ^uintptr(0)
	for _, call := range calls {
		_, _, errno := unix.RawSyscall6(call.number, bad, bad, bad, bad, bad, 0)
		if errno == unix.ENOSYS || errno == unix.EPERM && !call.privileged {
			return call.name
		}
		// Linux 5.9 and 5.10 have the syscall, but not this flag. No descriptor has that number.
		if call.number == unix.SYS_CLOSE_RANGE &&
			unix.CloseRange(math.MaxUint32, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) != nil {
			return call.name
		}
	}
	return ""
}

// Need refuses if a call is missing. linux is the version that has them all.
func Need(who, linux string, calls []Call) error {
	if name := FirstMissing(calls); name != "" {
		return fmt.Errorf("this kernel, or a seccomp filter, lacks %s; %s needs Linux %s or later", name, who, linux)
	}
	return nil
}
