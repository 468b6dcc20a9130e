package stage0

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheKernelTakesTheACLForRoot(t *testing.T) {
	dir := t.TempDir()
	err := unix.Setxattr(dir, accessACL, aclForRoot(0o7, 0o5), 0)
	if errors.Is(err, unix.EOPNOTSUPP) {
		t.Skip("the filesystem has no ACLs")
	}
	if err != nil {
		t.Fatal(err)
	}
	// The ACL's mask shows in the group's bits.
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o750 {
		t.Errorf("got %v, %v", info, err)
	}
}
