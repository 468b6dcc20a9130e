package runc

import (
	"os"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
)

// sealNulls keeps the host's null device from the process. That fails for a
// rootless caller, whose containers do not own the node, and before Linux 5.12.
func sealNulls(stdio [3]*os.File) (sealed [3]*os.File, release func()) {
	var null *os.File
	for i, file := range stdio {
		if !mount.IsNull(int(file.Fd())) {
			continue
		}
		if null == nil {
			fd, err := mount.SealedNull()
			if err != nil {
				logrus.Debug(err)
				break
			}
			null = os.NewFile(uintptr(fd), os.DevNull)
		}
		stdio[i] = null
	}
	return stdio, func() { _ = null.Close() }
}

// keepOwners undoes libcontainer's gift of any stdio to the process's user, but for pipes.
func keepOwners(stdio [3]*os.File) (restore func()) {
	owners := map[mount.Handle]uint32{}
	for _, file := range stdio {
		fd := mount.Handle(file.Fd())
		if owner, _, err := fd.Owner(); err == nil && !mount.IsPipe(int(fd)) {
			owners[fd] = owner
		}
	}
	return func() {
		for fd, owner := range owners {
			if now, _, _ := fd.Owner(); now != owner {
				_ = unix.Fchown(int(fd), int(owner), -1)
			}
		}
	}
}
