package seal

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// kept is global because a process has one binary.
var kept atomic.Pointer[os.File]

// Keep seals the binary once, for all later calls of Self. It is for a process that starts many
// others, and may outlive an upgrade: a binary that has been replaced could only be copied.
func Keep() error {
	sealed, err := Self()
	if err == nil {
		kept.Store(sealed)
	}
	return err
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}
