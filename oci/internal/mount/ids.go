package mount

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// MapIDs has a detached tree show each file's owner as the same id of a user namespace.
func (h Handle) MapIDs(namespace int, recursive bool) error {
	where := uint(unix.AT_EMPTY_PATH)
	if recursive {
		where |= unix.AT_RECURSIVE
	}
	err := unix.MountSetattr(int(h), "", where, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace)})
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("map its ids: %w; this kernel may have no id-mapped mounts of that filesystem", err)
	} else if err != nil {
		return fmt.Errorf("map its ids: %w", err)
	}
	return nil
}

// Make is Handle.Make in the container's root. With ConfinedToIDs it creates nothing where the container's own
// root could not. An image's links could else lead into a volume, and gain a file there that the container owns.
func (c *Container) Make(name string, mode uint32) (Handle, error) {
	m := making{linksLeft: maxDanglingLinks}
	if c.ConfinedToIDs {
		m.ids = c.IDs
	}
	return c.Root.make(name, mode, &m)
}

// mayCreateIn reports whether the root of m's user namespace could create a file in dir.
func (m *making) mayCreateIn(dir Handle) bool {
	if m.ids == nil {
		return true
	}
	var stat unix.Stat_t
	if unix.Fstat(int(dir), &stat) != nil {
		return false
	}
	isOwner := int(stat.Uid) == m.ids.HostUID(0) && stat.Mode&unix.S_IWUSR != 0
	isInGroup := int(stat.Gid) == m.ids.HostGID(0) && stat.Mode&unix.S_IWGRP != 0
	return m.ids.Covers(stat.Uid, stat.Gid) || isOwner || isInGroup || stat.Mode&unix.S_IWOTH != 0
}
