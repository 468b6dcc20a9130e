package task

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// accounts are the users and groups of an app's root.
type accounts struct {
	root   mount.Handle
	users  []user.User
	groups []user.Group
}

func readAccounts(root mount.Handle) (*accounts, error) {
	const maxFileBytes = 4 << 20
	a := &accounts{root: root}
	for _, name := range []string{"/etc/passwd", "/etc/group"} {
		text, err := root.ReadFile(name, maxFileBytes)
		switch {
		case err != nil:
		case name == "/etc/passwd":
			a.users, err = user.ParsePasswd(bytes.NewReader(text))
		default:
			a.groups, err = user.ParseGroup(bytes.NewReader(text))
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return a, nil
}

// Identity works out who an app runs as, from the manifest and then from the
// account files of its root.
func Identity(root mount.Handle, pod *manifest.Pod, app *manifest.App) (who specs.User, home string, err error) {
	known, err := readAccounts(root)
	if err != nil {
		return who, "", err
	}
	context := &app.SecurityContext
	account, err := known.user(context)
	if err != nil {
		return who, "", err
	}
	if account.Gid, err = known.primaryGroup(context, account); err != nil {
		return who, "", err
	}
	if context.RunAsNonRoot != nil && *context.RunAsNonRoot && account.Uid == 0 {
		return who, "", fmt.Errorf("user %q is root, which runAsNonRoot forbids", context.User)
	}
	// The primary group is listed too, or a setgid program could shed it.
	gids := []int{account.Gid}
	strict := pod.Rules().IgnoresGroupFile
	for _, group := range known.groups {
		if !strict && account.Name != "" && slices.Contains(group.List, account.Name) {
			gids = append(gids, group.Gid)
		}
	}
	for _, gid := range slices.Concat(pod.SecurityContext.SupplementalGroups, context.SupplementalGroups) {
		gids = append(gids, int(gid))
	}
	for _, name := range cmp.Or(pod.Container, &manifest.Container{}).Groups {
		gid, err := known.primaryGroup(&manifest.SecurityContext{Group: name}, account)
		if err != nil {
			return who, "", err
		}
		gids = append(gids, gid)
	}
	if gid := pod.SecurityContext.FSGroup; gid != nil {
		gids = append(gids, int(*gid))
	}
	for _, id := range append(gids, account.Uid) {
		if id < 0 || id > math.MaxInt32 {
			return who, "", fmt.Errorf("the user or group id %d is out of range", id)
		}
	}
	who = specs.User{UID: uint32(account.Uid), GID: uint32(account.Gid), Umask: new(uint32(0o022))}
	slices.Sort(gids)
	for _, gid := range slices.Compact(gids) {
		who.AdditionalGids = append(who.AdditionalGids, uint32(gid))
	}
	return who, cmp.Or(account.Home, "/"), nil
}

func (a *accounts) user(context *manifest.SecurityContext) (account user.User, err error) {
	if context.RunAsUser != nil {
		account.Uid = int(*context.RunAsUser)
	} else if name := context.User; name != "" {
		// A number stays a number: an account named "1000" must not turn it into root.
		if i := slices.IndexFunc(a.users, func(u user.User) bool { return u.Name == name }); i >= 0 && !isNumber(name) {
			return a.users[i], nil
		}
		if account.Uid, _, err = a.numberOrOwner(name); err != nil {
			return account, fmt.Errorf("user %q: %w", name, err)
		}
	}
	if i := slices.IndexFunc(a.users, func(u user.User) bool { return u.Uid == account.Uid }); i >= 0 {
		return a.users[i], nil
	}
	return account, nil
}

func (a *accounts) primaryGroup(context *manifest.SecurityContext, account user.User) (int, error) {
	name := context.Group
	if context.RunAsGroup != nil {
		return int(*context.RunAsGroup), nil
	} else if name == "" {
		return account.Gid, nil
	}
	if i := slices.IndexFunc(a.groups, func(g user.Group) bool { return g.Name == name }); i >= 0 && !isNumber(name) {
		return a.groups[i].Gid, nil
	}
	_, gid, err := a.numberOrOwner(name)
	if err != nil {
		return 0, fmt.Errorf("group %q: %w", name, err)
	}
	return gid, nil
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }

// numberOrOwner reads a number, or appc's path that stands for a file's owner.
func (a *accounts) numberOrOwner(text string) (uid, gid int, err error) {
	if isNumber(text) {
		id, err := strconv.ParseInt(text, 10, 32)
		return int(id), int(id), errors.Unwrap(err)
	}
	if !strings.HasPrefix(text, "/") {
		return 0, 0, errors.New("the app's root has no such account; use a number")
	}
	file, err := a.root.Resolve(text)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	owner, group, err := file.Owner()
	return int(owner), int(group), err
}

// Home is a user's directory according to the accounts of a root, or else "/".
func Home(root mount.Handle, uid uint32) string {
	known, err := readAccounts(root)
	if err != nil {
		return "/"
	}
	account, _ := known.user(&manifest.SecurityContext{RunAsUser: new(manifest.ID(uid))})
	return cmp.Or(account.Home, "/")
}
