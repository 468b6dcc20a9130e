package task

import (
	"podinit/manifest"
	"podinit/oci/internal/mount"
	"strings"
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

// AsUser returns a copy of an app that runs as USER or USER:GROUP. The pod's owner
// has asked for that, so runAsNonRoot does not apply.
func AsUser(app *manifest.App, user string) *manifest.App {
	other := *app
	context := &other.SecurityContext
	context.RunAsUser, context.RunAsGroup, context.RunAsNonRoot = nil, nil, nil
	context.User, context.Group, _ = strings.Cut(user, ":")
	return &other
}
