package unisolated

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
)

// identity finds whom an app runs as, and checks that podinit may become them. It returns no
// user for an app that keeps podinit's ids, and no login for one that keeps its user.
func identity(pod *manifest.Pod, app *manifest.App) (who *specs.User, account *login, err error) {
	context, self := &app.SecurityContext, os.Geteuid()
	namesUser := context.RunAsUser != nil || context.User != ""
	namesGroup := context.RunAsGroup != nil || context.Group != ""
	extra := slices.Concat(pod.SecurityContext.SupplementalGroups, context.SupplementalGroups)
	if gid := pod.SecurityContext.FSGroup; gid != nil {
		extra = append(extra, *gid)
	}
	if !namesUser {
		if !namesGroup && len(extra) == 0 {
			return nil, nil, nil
		}
		app = new(*app)
		app.SecurityContext.RunAsUser = new(manifest.ID(self))
		if !namesGroup {
			app.SecurityContext.RunAsGroup = new(manifest.ID(os.Getegid()))
		}
	}
	root, err := mount.Open("/")
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	wanted, home, err := task.Identity(root, pod, app)
	if err != nil {
		return nil, nil, err
	}
	if int(wanted.UID) != self {
		// Without CAP_KILL it could be started, but never stopped.
		const needed task.Capabilities = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_KILL
		if missing := needed &^ task.HeldCapabilities(); missing != 0 {
			return nil, nil, fmt.Errorf("to run as user %d needs %s, which podinit, as user %d, lacks; "+
				"give the container that, or name no user", wanted.UID, missing, self)
		}
		return &wanted, &login{name: task.UserName(root, app), home: home}, nil
	}
	if task.HeldCapabilities()&(1<<unix.CAP_SETGID) != 0 {
		return &wanted, nil, nil
	}
	own, _ := os.Getgroups()
	isForeign := func(gid manifest.ID) bool { return int(gid) != os.Getegid() && !slices.Contains(own, int(gid)) }
	if namesGroup && int(wanted.GID) != os.Getegid() || slices.ContainsFunc(extra, isForeign) {
		return nil, nil, errors.New("to run with groups other than podinit's own needs CAP_SETGID, which it lacks; " +
			"give the container that, or name no group")
	}
	return nil, nil, nil
}
