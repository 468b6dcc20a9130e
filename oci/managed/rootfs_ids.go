package managed

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/users"
)

// newIDMap makes a user namespace that only serves to map the ids of mounts. containerd asks for that for the
// image of a Pod with hostUsers: false. It takes lists such as "0:65536:65536,65536:200000:1", and returns
// nil if both are empty.
func newIDMap(uids, gids string) (*users.Namespace, error) {
	if uids == "" && gids == "" {
		return nil, nil
	}
	return users.New(&runspec.IDMaps{Users: users.ParseMap(uids), Groups: users.ParseMap(gids)})
}

// mountMapped shows source at target, with its ids mapped.
func mountMapped(ids *users.Namespace, source, target string) error {
	tree, err := mount.CloneTree(source, false)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := tree.MapIDs(ids.FD, false); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(int(tree), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH))
}
