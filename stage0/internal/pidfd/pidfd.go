// Package pidfd waits for a process through a descriptor.
package pidfd

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// AwaitExit waits for a child's exit in the runtime's poller, where wait4 would hold a thread
// for each pod. It does not reap the child, and returns at once if it cannot wait.
func AwaitExit(pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "pidfd")
	defer func() { _ = file.Close() }()
	raw, err := file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(uintptr) (done bool) { return ExitsWithin(fd, 0) })
}

// ExitsWithin reports whether the process that fd names has exited, or does within the timeout.
// A descriptor that cannot be polled counts as an exit, so that no caller waits for ever.
func ExitsWithin(fd int, timeout time.Duration) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return ready != 0
		}
	}
}
