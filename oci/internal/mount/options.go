package mount

import (
	"errors"
	"fmt"
	"strings"

	"podinit/oci/internal/runspec"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// attributes turns MS_* flags into MOUNT_ATTR_* flags.
func attributes(flags int) uint64 { return uint64(flags & runspec.Restrictions) }

// takeOptions sets a detached tree's flags as a remount would: one that names
// any flag drops the source's others, unless a user namespace has locked them.
func (h Handle) takeOptions(m *runspec.Mount) error {
	if m.Flags&^(unix.MS_BIND|unix.MS_REC) != 0 || m.ClearedFlags != 0 {
		own := unix.MountAttr{Attr_set: attributes(m.Flags)}
		var atime uint64
		if m.Flags&runspec.AtimeModes != 0 {
			atime = unix.MOUNT_ATTR__ATIME
		}
		if m.Flags&unix.MS_STRICTATIME != 0 {
			own.Attr_set |= unix.MOUNT_ATTR_STRICTATIME
		} else if m.Flags&unix.MS_NOATIME != 0 {
			own.Attr_set |= unix.MOUNT_ATTR_NOATIME
		}
		own.Attr_clr = attributes(^m.Flags) | atime
		err := unix.MountSetattr(int(h), "", unix.AT_EMPTY_PATH, &own)
		if errors.Is(err, unix.EPERM) {
			own.Attr_clr = attributes(m.ClearedFlags) | atime
			err = unix.MountSetattr(int(h), "", unix.AT_EMPTY_PATH, &own)
		}
		if err != nil {
			return fmt.Errorf("set its options: %w", err)
		}
	}
	if m.Recursive == nil {
		return nil
	}
	return unix.MountSetattr(int(h), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, m.Recursive)
}

// propagate applies flags such as MS_SLAVE|MS_REC, in turn, to the mount whose root is h.
func (h Handle) propagate(changes []int) error {
	for _, change := range changes {
		where := uint(unix.AT_EMPTY_PATH)
		if change&unix.MS_REC != 0 {
			where |= unix.AT_RECURSIVE
		}
		attr := &unix.MountAttr{Propagation: uint64(change &^ unix.MS_REC)}
		if err := unix.MountSetattr(int(h), "", where, attr); err != nil {
			return fmt.Errorf("set its propagation: %w", err)
		}
	}
	return nil
}

// FSSpec describes the mount of a new filesystem.
func FSSpec(target, fsType, options string) specs.Mount {
	return specs.Mount{Destination: target, Type: fsType, Source: fsType, Options: strings.Split(options, ",")}
}

// Within reports whether name is dir or lies below it.
func Within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
