package stage0

import (
	"encoding/binary"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
)

// These are the attributes that hold a file's POSIX ACL, and the one that a directory passes on.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// admitRoot lets root find, read and control the pod of an ordinary user. In a
// container that has dropped its capabilities, root is held to file modes as any
// user is. On a filesystem without ACLs, only a root with CAP_DAC_OVERRIDE gets in.
func admitRoot(podDir string) {
	const read, search = unix.R_OK, unix.R_OK | unix.X_OK
	record := filepath.Join(podDir, api.RecordDir)
	_ = os.Mkdir(record, 0o700)
	_ = unix.Setxattr(record, defaultACL, aclForRoot(0o7, read), 0)
	entries, _ := os.ReadDir(podDir)
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			_ = unix.Setxattr(filepath.Join(podDir, entry.Name()), accessACL, aclForRoot(0o6, read), 0)
		}
	}
	pods := filepath.Dir(podDir)
	for _, dir := range []string{record, podDir, pods, filepath.Dir(pods)} {
		_ = unix.Setxattr(dir, accessACL, aclForRoot(0o7, search), 0)
	}
}

// admitRootToSocket completes admitRoot, once the pod has made its socket.
func admitRootToSocket(podDir string) {
	_ = unix.Setxattr(filepath.Join(podDir, control.Socket), accessACL, aclForRoot(0o6, 0o6), 0)
}

// aclForRoot encodes an ACL that gives those permissions to the owner and to root, and none to anyone else.
func aclForRoot(owner, root uint16) []byte {
	// These are from linux/posix_acl.h and linux/posix_acl_xattr.h.
	const (
		version                                        = 2
		tagOwner, tagUser, tagGroup, tagMask, tagOther = 0x01, 0x02, 0x04, 0x10, 0x20
	)
	entries := []struct{ tag, permissions uint16 }{
		{tagOwner, owner}, {tagUser, root}, {tagGroup, 0}, {tagMask, root}, {tagOther, 0},
	}
	acl := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range entries {
		acl = binary.LittleEndian.AppendUint16(acl, entry.tag)
		acl = binary.LittleEndian.AppendUint16(acl, entry.permissions)
		// Only tagUser reads the id, which is root's.
		acl = binary.LittleEndian.AppendUint32(acl, 0)
	}
	return acl
}
