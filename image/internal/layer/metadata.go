// Package layer reads and copies directories in the form that overlayfs stacks.
package layer

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/moby/sys/user"
	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

const (
	capabilityXattr = "security.capability"
	// maxXattr is the kernel's limit on a value, and on a list of names.
	maxXattr = 64 << 10
)

// OpaqueXattr is where overlayfs looks, which depends on who mounts it.
func OpaqueXattr() string {
	if userns.RunningInUserNS() {
		return "user.overlay.opaque"
	}
	return "trusted.overlay.opaque"
}

// hasOneID reports whether every file has to belong to root.
var hasOneID = sync.OnceValue(func() bool {
	ranges, _ := user.CurrentProcessUIDMap()
	return len(ranges) == 1 && ranges[0].Count == 1
})

// MakeNode makes a device, FIFO or socket. In a user namespace, where no device could be
// opened, it makes an empty file in place of one.
func (m *Metadata) MakeNode(path string) error {
	if userns.RunningInUserNS() && (m.Is(unix.S_IFCHR) || m.Is(unix.S_IFBLK)) {
		return unix.Mknod(path, unix.S_IFREG, 0)
	}
	return unix.Mknod(path, m.Mode&unix.S_IFMT, int(m.Device))
}

// Metadata is all of a file but its name and content.
type Metadata struct {
	UID, GID int
	// Mode includes the type.
	Mode   uint32
	Device uint64
	Times  [2]unix.Timespec // access, modification
	Xattrs []Xattr
}

// An Xattr is an extended attribute.
type Xattr struct{ Name, Value string }

// Is reports whether the file has a type, such as S_IFDIR.
func (m *Metadata) Is(fileType uint32) bool { return m.Mode&unix.S_IFMT == fileType }

// IsDir reports whether a file is a directory.
func IsDir(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsWhiteout reports whether a file stands for a deletion from the layers below.
func IsWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

// IsOpaque reports whether a directory hides those of its name in the layers below.
func IsOpaque(dir string) bool {
	var value [2]byte
	size, err := unix.Lgetxattr(dir, OpaqueXattr(), value[:])
	return err == nil && size == 1 && value[0] == 'y'
}

// SteersOverlay reports whether overlayfs would take an xattr as an instruction.
func SteersOverlay(name string) bool {
	return strings.HasPrefix(name, "trusted.overlay.") || strings.HasPrefix(name, "user.overlay.")
}

// ReadMetadata completes a stat with the extended attributes, apart from those of overlayfs.
func ReadMetadata(path string, stat *unix.Stat_t) (Metadata, error) {
	m := Metadata{
		UID: int(stat.Uid), GID: int(stat.Gid), Mode: stat.Mode, Device: stat.Rdev,
		Times: [2]unix.Timespec{stat.Atim, stat.Mtim},
	}
	size, err := unix.Llistxattr(path, nil)
	if size == 0 || errors.Is(err, unix.ENOTSUP) {
		return m, nil
	}
	buffer := make([]byte, maxXattr)
	if size, err = unix.Llistxattr(path, buffer); err != nil {
		return m, fmt.Errorf("list xattrs: %w", err)
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if name == "" || SteersOverlay(name) {
			continue
		}
		if size, err = unix.Lgetxattr(path, name, buffer); err != nil {
			return m, fmt.Errorf("read the xattr %s: %w", name, err)
		}
		m.Xattrs = append(m.Xattrs, Xattr{Name: name, Value: string(buffer[:size])})
	}
	return m, nil
}

// Apply gives a file the metadata. It keeps to the one order that works: chown clears
// setuid bits and file capabilities.
func (m *Metadata) Apply(path string) error {
	switch err := unix.Lchown(path, m.UID, m.GID); {
	case errors.Is(err, unix.EINVAL) && hasOneID():
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf(
			"its owner %d:%d is past your subordinate ids; widen your range in /etc/subuid and /etc/subgid",
			m.UID,
			m.GID,
		)
	case err != nil:
		return fmt.Errorf("give it to %d:%d: %w", m.UID, m.GID, err)
	}
	if !m.Is(unix.S_IFLNK) {
		if err := unix.Chmod(path, m.Mode&0o7777); err != nil {
			return fmt.Errorf("set its Mode: %w", err)
		}
	}
	for _, x := range m.Xattrs {
		err := unix.Lsetxattr(path, x.Name, []byte(x.Value), 0)
		// Archives carry the xattrs of other systems, and Linux allows user.*
		// only on files and directories.
		unstorable := errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EPERM) ||
			errors.Is(err, unix.EINVAL) && hasOneID()
		if err != nil && (!unstorable || x.Name == capabilityXattr) {
			return fmt.Errorf("set the xattr %q: %w", x.Name, err)
		}
	}
	if err := unix.UtimesNanoAt(unix.AT_FDCWD, path, m.Times[:], unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("set its Times: %w", err)
	}
	return nil
}
