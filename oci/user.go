package oci

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

const maxAccountFileBytes = 4 << 20

// identity works out who an app runs as, from the manifest and then from the
// account files of its root.
func identity(root mount.Handle, pod *manifest.Pod, app *manifest.App) (who specs.User, home string, err error) {
	passwd, passwdErr := readAccounts(root, "/etc/passwd")
	group, groupErr := readAccounts(root, "/etc/group")
	if err := errors.Join(passwdErr, groupErr); err != nil {
		return who, "", err
	}
	context := &app.SecurityContext
	who, home = specs.User{Umask: new(uint32(0o022))}, "/"
	if context.RunAsUser != nil {
		who.UID = uint32(*context.RunAsUser)
	}
	accounts, err := user.ParsePasswdFilter(bytes.NewReader(passwd), func(u user.User) bool { return u.Uid == int(who.UID) })
	if err != nil {
		return who, "", fmt.Errorf("read /etc/passwd: %w", err)
	}
	var gids []int
	if len(accounts) > 0 {
		account := accounts[0]
		if gids = append(gids, account.Gid); account.Home != "" {
			home = account.Home
		}
		groups, err := user.ParseGroupFilter(bytes.NewReader(group), func(g user.Group) bool { return slices.Contains(g.List, account.Name) })
		if err != nil {
			return who, "", fmt.Errorf("read /etc/group: %w", err)
		}
		for _, g := range groups {
			gids = append(gids, g.Gid)
		}
	} else {
		gids = []int{0}
	}
	if context.RunAsGroup != nil {
		gids[0] = int(*context.RunAsGroup)
	}
	for _, gid := range pod.SecurityContext.SupplementalGroups {
		gids = append(gids, int(gid))
	}
	if gid := pod.SecurityContext.FSGroup; gid != nil {
		gids = append(gids, int(*gid))
	}
	// The primary group is listed too, or a setgid program could shed it.
	for _, gid := range gids {
		if gid < 0 || gid > 1<<31-1 {
			return who, "", fmt.Errorf("group id %d in the app's /etc/passwd or /etc/group is out of range", gid)
		}
		who.AdditionalGids = append(who.AdditionalGids, uint32(gid))
	}
	who.GID = who.AdditionalGids[0]
	slices.Sort(who.AdditionalGids)
	who.AdditionalGids = slices.Compact(who.AdditionalGids)
	return who, home, nil
}

func readAccounts(root mount.Handle, name string) ([]byte, error) {
	text, err := root.ReadFile(name, maxAccountFileBytes)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return text, nil
}
