// Package layer writes and reads directories in the form that overlayfs stacks.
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

// opaqueXattr is where overlayfs looks, which depends on who mounts it.
func opaqueXattr() string {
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

// makeNode makes an empty file of a device, in a user namespace, where none could be opened.
func (m *metadata) makeNode(path string) error {
	if userns.RunningInUserNS() && (m.is(unix.S_IFCHR) || m.is(unix.S_IFBLK)) {
		return unix.Mknod(path, unix.S_IFREG, 0)
	}
	return unix.Mknod(path, m.mode&unix.S_IFMT, int(m.device))
}

// metadata is all of a file but its name and content.
type metadata struct {
	uid, gid int
	// mode includes the type.
	mode   uint32
	device uint64
	times  [2]unix.Timespec // access, modification
	xattrs []xattr
}

type xattr struct{ name, value string }

func (m *metadata) is(fileType uint32) bool { return m.mode&unix.S_IFMT == fileType }

func isDir(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

func isOpaque(dir string) bool {
	var value [2]byte
	size, err := unix.Lgetxattr(dir, opaqueXattr(), value[:])
	return err == nil && size == 1 && value[0] == 'y'
}

// steersOverlay reports whether overlayfs would take an xattr as an instruction.
func steersOverlay(name string) bool {
	return strings.HasPrefix(name, "trusted.overlay.") || strings.HasPrefix(name, "user.overlay.")
}

func readMetadata(path string, stat *unix.Stat_t) (metadata, error) {
	m := metadata{
		uid: int(stat.Uid), gid: int(stat.Gid), mode: stat.Mode, device: stat.Rdev,
		times: [2]unix.Timespec{stat.Atim, stat.Mtim},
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
		if name == "" || steersOverlay(name) {
			continue
		}
		if size, err = unix.Lgetxattr(path, name, buffer); err != nil {
			return m, fmt.Errorf("read the xattr %s: %w", name, err)
		}
		m.xattrs = append(m.xattrs, xattr{name, string(buffer[:size])})
	}
	return m, nil
}

// apply keeps to the one order that works: chown clears setuid bits and file
// capabilities.
func (m *metadata) apply(path string) error {
	switch err := unix.Lchown(path, m.uid, m.gid); {
	case errors.Is(err, unix.EINVAL) && hasOneID():
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf(
			"its owner %d:%d is past your subordinate ids; widen your range in /etc/subuid and /etc/subgid",
			m.uid,
			m.gid,
		)
	case err != nil:
		return fmt.Errorf("give it to %d:%d: %w", m.uid, m.gid, err)
	}
	if !m.is(unix.S_IFLNK) {
		if err := unix.Chmod(path, m.mode&0o7777); err != nil {
			return fmt.Errorf("set its mode: %w", err)
		}
	}
	for _, x := range m.xattrs {
		err := unix.Lsetxattr(path, x.name, []byte(x.value), 0)
		// Archives carry the xattrs of other systems, and Linux allows user.*
		// only on files and directories.
		unstorable := errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EPERM) ||
			errors.Is(err, unix.EINVAL) && hasOneID()
		if err != nil && (!unstorable || x.name == capabilityXattr) {
			return fmt.Errorf("set the xattr %q: %w", x.name, err)
		}
	}
	if err := unix.UtimesNanoAt(unix.AT_FDCWD, path, m.times[:], unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("set its times: %w", err)
	}
	return nil
}
