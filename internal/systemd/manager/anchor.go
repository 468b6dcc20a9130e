package manager

// #include "anchor.h"
import "C"

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dropAnchor leaves a small process in this one's cgroup, for as long as the launcher
// lives. When the anchor is told to stop, or is killed, the launcher gets
// TERM. So whoever stops the caller's unit stops the pod, and waits for it, even
// if that unit and the pod's scope have different managers.
func dropAnchor(launcher int) error {
	pidfd, err := unix.PidfdOpen(launcher, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer func() { _ = unix.Close(pidfd) }()
	ends := make([]int, 2)
	if err := unix.Pipe2(ends, unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	// Only the anchor keeps the pipe. When it dies one end is closed first, and the other sends the signal.
	err = errors.Join(
		setOnEach(ends, unix.F_SETOWN, launcher),
		setOnEach(ends, unix.F_SETSIG, int(unix.SIGTERM)),
		setOnEach(ends, unix.F_SETFL, unix.O_ASYNC),
	)
	if err == nil {
		if pid, forkErr := C.anchor_start(C.int(pidfd), C.int(ends[0]), C.int(ends[1])); pid < 0 {
			err = os.NewSyscallError("fork", forkErr)
		}
	}
	if err != nil {
		_ = setOnEach(ends, unix.F_SETFL, 0)
	}
	return errors.Join(err, unix.Close(ends[0]), unix.Close(ends[1]))
}

func setOnEach(fds []int, setting, value int) error {
	for _, fd := range fds {
		if _, err := unix.FcntlInt(uintptr(fd), setting, value); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}
