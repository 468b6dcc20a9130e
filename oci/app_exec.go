package oci

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/filetree"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
)

// This file has what `podinit exec --user` and `podinit cp` need of a run.

// processFor describes the process of a command. That is the app's own, unless the command names a user.
// root has the accounts.
func (a *App) processFor(cmd Command, own *specs.Process, root mount.Handle) (*specs.Process, error) {
	if cmd.User == "" {
		return own, nil
	}
	process, err := a.processOf(task.AsUser(a.spec, cmd.User), root)
	if err != nil {
		return nil, err
	}
	// All else stays as the app has it, but for a HOME that was only its user's.
	other := *own
	other.User, other.Capabilities = process.User, process.Capabilities
	other.User.Umask = own.User.Umask
	isHome := func(variable string) bool { return strings.HasPrefix(variable, "HOME=") }
	other.Env = append(slices.DeleteFunc(slices.Clone(own.Env), isHome), process.Env[slices.IndexFunc(process.Env, isHome)])
	return &other, nil
}

// OpenRoot opens the root of the run's container, with its mounts, and says whose the app's own files are.
// pid is that of the app's command, or 0 if it has ended.
func (r *Run) OpenRoot(pid int) (root filetree.Root, owner *filetree.Owner, err error) {
	root.FollowsLinks, root.FirstID = true, r.app.pod.host.Users.FirstID
	var who specs.User
	switch c := r.container.(type) {
	case *fastContainer:
		if c.leader < 0 {
			return root, nil, errNotRunning
		}
		who = c.process.User
		root.FD, err = unix.FcntlInt(uintptr(c.root), unix.F_DUPFD_CLOEXEC, 0)
	case *externalContainer:
		if pid == 0 {
			return root, nil, errors.New("under --engine libcontainer, only a running app's files can be copied")
		}
		who = c.process.User
		root.FD, err = unix.Openat(int(r.app.pod.proc), strconv.Itoa(pid)+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	default:
		return root, nil, errNotRunning
	}
	if err != nil {
		return root, nil, fmt.Errorf("open the app's root: %w", err)
	}
	return root, &filetree.Owner{UID: who.UID, GID: who.GID}, nil
}
