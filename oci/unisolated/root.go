package unisolated

import (
	"podinit/internal/filetree"
	"podinit/oci/internal/mount"
)

// OpenRoot opens podinit's own root, which is the app's too, and says whose the app's files are unless they are podinit's.
func (a *App) OpenRoot(int) (root filetree.Root, owner *filetree.Owner, err error) {
	who, account, err := identity(a.podSpec, a.spec)
	if err != nil {
		return root, nil, err
	}
	if who != nil {
		owner = &filetree.Owner{UID: who.UID, GID: who.GID}
	}
	handle, err := mount.Open("/")
	// With no root of its own, an app of another user could aim a link at any of podinit's files.
	return filetree.Root{FD: int(handle), FollowsLinks: account == nil}, owner, err
}
