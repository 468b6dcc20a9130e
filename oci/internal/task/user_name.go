package task

import (
	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// UserName is the name of an app's user in the accounts of a root, or "" if it has none.
func UserName(root mount.Handle, app *manifest.App) string {
	known, err := readAccounts(root)
	if err != nil {
		return ""
	}
	account, _ := known.user(&app.SecurityContext)
	return account.Name
}
