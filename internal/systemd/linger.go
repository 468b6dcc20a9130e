package systemd

import (
	"os"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

// Lingers reports whether this user's processes outlive their last session, as root's do.
func Lingers() bool {
	if os.Geteuid() == 0 {
		return true
	}
	name := os.Getenv("USER")
	// An account in a directory service is not in /etc/passwd.
	if account, err := user.LookupUid(os.Geteuid()); err == nil {
		name = account.Name
	}
	return name != "" && unix.Access("/var/lib/systemd/linger/"+name, unix.F_OK) == nil
}
