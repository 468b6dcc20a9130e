package systemd

import (
	"os"

	"golang.org/x/sys/unix"

	"podinit/internal/rootless"
)

// Lingers reports whether this user's processes outlive their last session, as root's do.
func Lingers() bool {
	if os.Geteuid() == 0 {
		return true
	}
	name := rootless.UserName()
	return name != "" && unix.Access("/var/lib/systemd/linger/"+name, unix.F_OK) == nil
}
