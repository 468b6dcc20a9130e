package oci

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/moby/sys/user"
	"github.com/moby/sys/userns"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/runspec"
)

// hostSysDir is the host's /sys. A user namespace may mount a sysfs only where
// a whole one can be seen already.
const hostSysDir = "/hostsys"

// rootless reports whether podinit is root only of a user namespace. It cannot
// make device nodes there, and may have few ids and no cgroup.
func rootless() bool { return userns.RunningInUserNS() }

// idMaps are the ids of podinit's user namespace, or if isPods of the pod's. The zero value has all.
type idMaps struct {
	users, groups []user.IDMap
	isPods        bool
}

func readIDMaps() (ids idMaps) {
	if rootless() {
		ids.users, _ = user.CurrentProcessUIDMap()
		ids.groups, _ = user.CurrentProcessGIDMap()
	}
	return ids
}

func isMapped(ranges []user.IDMap, id int64) bool {
	return ranges == nil ||
		slices.ContainsFunc(ranges, func(r user.IDMap) bool { return id >= r.ID && id < r.ID+r.Count })
}

// single reports whether there is only root, who may not set groups then.
func (ids idMaps) single() bool { return len(ids.groups) == 1 && ids.groups[0].Count == 1 }

func (ids idMaps) check(what string, ranges []user.IDMap, id int64) error {
	switch {
	case isMapped(ranges, id):
		return nil
	case ids.isPods:
		return fmt.Errorf("%s %d: with hostUsers: false, the ids end at %d", what, id, idsPerPod-1)
	case ids.single():
		return fmt.Errorf("%s %d: without subordinate ids there is only 0; give your user a range "+
			"in /etc/subuid and /etc/subgid, and install newuidmap (package uidmap)", what, id)
	default:
		const advice = "widen your range in /etc/subuid and /etc/subgid"
		return fmt.Errorf("%s %d: it is past your subordinate ids; %s", what, id, advice)
	}
}

// checkPod refuses the ids in a manifest that are not mapped. Those that come from an app's account files
// are checked later, by fit.
func (ids idMaps) checkPod(pod *manifest.Pod) (errs error) {
	check := func(what string, ranges []user.IDMap, id int64) {
		errs = errors.Join(errs, ids.check(what, ranges, id))
	}
	if group := pod.SecurityContext.FSGroup; group != nil {
		check("securityContext.fsGroup", ids.groups, int64(*group))
	}
	for _, group := range pod.SecurityContext.SupplementalGroups {
		check("securityContext.supplementalGroups", ids.groups, int64(group))
	}
	for _, volume := range pod.Volumes {
		if dir, owner := volume.EmptyDir, fmt.Sprintf("volume %q: ", volume.Name); dir != nil {
			check(owner+"uid", ids.users, int64(dir.UID))
			check(owner+"gid", ids.groups, int64(dir.GID))
		}
	}
	for _, app := range pod.Apps {
		owner, context := fmt.Sprintf("app %q: ", app.Name), &app.SecurityContext
		if context.RunAsUser != nil {
			check(owner+"runAsUser", ids.users, int64(*context.RunAsUser))
		} else if id, err := strconv.ParseInt(context.User, 10, 64); err == nil {
			check(owner+"user", ids.users, id)
		}
		if context.RunAsGroup != nil {
			check(owner+"runAsGroup", ids.groups, int64(*context.RunAsGroup))
		}
		for _, group := range context.SupplementalGroups {
			check(owner+"supplementalGroups", ids.groups, int64(group))
		}
	}
	return errs
}

// fit leaves out the groups that only the app's /etc/group asked for and that
// cannot own a file here. checkPod has refused those that the manifest names.
func (ids idMaps) fit(who *specs.User) error {
	isUnmapped := func(gid uint32) bool { return !isMapped(ids.groups, int64(gid)) }
	who.AdditionalGids = slices.DeleteFunc(who.AdditionalGids, isUnmapped)
	if ids.single() {
		who.AdditionalGids = nil
	}
	return errors.Join(ids.check("user", ids.users, int64(who.UID)), ids.check("group", ids.groups, int64(who.GID)))
}

// borrowedDevices are the host's nodes that stand in for new ones.
func (p *Pod) borrowedDevices() []string {
	names := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	for _, device := range p.hostDevices {
		if !slices.Contains(names, device.Path) && device.Path != "/dev/ptmx" {
			names = append(names, device.Path)
		}
	}
	for name := range p.devices {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// bindDevices replaces a config's device nodes with mounts of the borrowed ones.
func (a *App) bindDevices(config *runspec.Config) {
	borrowed := a.pod.borrowedDevices()
	var binds []*runspec.Mount
	for _, device := range config.Devices {
		source := a.deviceSource(device.Path)
		if device.Major == 1 && device.Minor == 3 {
			source = "/dev/null"
		}
		if slices.Contains(borrowed, source) {
			binds = append(binds, &runspec.Mount{
				Type:        "bind",
				Source:      source,
				Destination: path.Clean(device.Path),
				Flags:       unix.MS_BIND,
			})
		}
	}
	afterDev := 1 + slices.IndexFunc(config.Mounts, func(m *runspec.Mount) bool { return m.Destination == "/dev" })
	config.Mounts = slices.Insert(config.Mounts, afterDev, binds...)
	config.Devices = nil
}
