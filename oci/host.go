// Package oci isolates a pod and its apps. Each app becomes an OCI runtime
// spec, which either of two engines can run. The fast one is here, and libcontainer
// is in package runc.
//
// Two processes use this package. The launcher uses Host to start PID 1, and that
// half is in the files named host*. PID 1 calls Enter, and then uses Pod, App and
// Run, which are in the files named pod*, app* and engine*. The rest serve both.
package oci

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/task"
)

// Engine is a way to start an app.
type Engine = runspec.Engine

// The engines.
const (
	// Fast forks PID 1, and the child makes a prepared list of syscalls.
	Fast = runspec.Fast
	// Libcontainer starts each app as runc does. It needs the full program as PID 1.
	Libcontainer = runspec.Libcontainer
)

// Confinement is what the operator sets for every pod. Privileged apps escape the profile and the paths.
type Confinement struct {
	// SeccompProfile names a file that stands in for Docker's default.
	SeccompProfile string
	// These add to an app's own.
	MaskedPaths, ReadonlyPaths []string
	// CgroupParent, if set, is the cgroup that holds every pod's.
	CgroupParent string
	// FollowMounts has what the host later mounts under a writable hostPath appear in the pod.
	FollowMounts bool
}

// Host is what a pod has on the host. The launcher sends it to PID 1.
type Host struct {
	Engine      Engine
	Confinement Confinement
	// Dir is the pod's own directory, somewhere under StateRoot.
	Dir       string
	StateRoot string
	Cgroup    Cgroup
	// CallerLimits are those of the launcher's cgroup, if the pod's cannot be below that.
	CallerLimits map[string]string
	// Profiles holds the text of each seccomp profile that the manifest names.
	Profiles map[string]string
	// DefaultFilters are Docker's default profile, compiled for the apps that have it.
	DefaultFilters map[task.Capabilities]*filter
	// Submounts are the filesystems below / that an app with no rootfs sees.
	Submounts []string
	// AppPids, unless 0, is the most tasks that the apps may have together: the
	// default limit, or what a pids limit above the pod leaves for them.
	AppPids int64
	SELinux SELinux
	Users   Users
	// View is how PID 1 finds host paths.
	View HostView
}

// Inspect checks that this process can give the pod all that it asks for, and
// names its cgroup, which it does not yet make.
func (p *Prealloc) Inspect(pod *manifest.Pod, engine Engine, confinement Confinement, name string) (*Host, error) {
	if err := kernel.Need("podinit", "5.12", kernel.PodCalls()); err != nil {
		return nil, err
	}
	if err := checkPrivilege(pod); err != nil {
		return nil, err
	}
	mounts, err := p.mounts()
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	needs := neededControllers(pod)
	needCPU := slices.ContainsFunc(needs, func(n need) bool { return n.controller == cgroup.CPU })
	parent, callerLimits, err := cgroup.Parent(mounts, confinement.CgroupParent, needCPU)
	if err != nil {
		return nil, err
	}
	h := &Host{
		Engine:       engine,
		Confinement:  confinement,
		Cgroup:       Cgroup{parent.Child(cgroupPrefix + name)},
		CallerLimits: callerLimits,
	}
	var errs []error
	advice := "mount it under /sys/fs/cgroup"
	if rootless() {
		advice = "without root it must be delegated to your user, as systemd does in a login session; " +
			"else remove the field, or use sudo"
	} else if parent.OnlyV2() {
		advice = "it must be delegated to a cgroup above podinit's that holds no process"
	}
	for _, n := range needs {
		if !parent.Has(n.controller) {
			const message = "%s cannot be enforced: the %s cgroup controller is not available; %s"
			errs = append(errs, fmt.Errorf(message, n.field, n.controller, advice))
		}
	}
	if parent.Has(cgroup.Pids) {
		h.AppPids, err = appPids(pod, parent, callerLimits)
		errs = append(errs, err)
	}
	if slices.ContainsFunc(pod.Apps, seesHost) && !rootless() {
		h.Submounts = visibleSubmounts(mounts)
	}
	_, err = findDevices(pod)
	errs = append(errs, err)
	h.Profiles, err = confinement.readProfiles(pod)
	errs = append(errs, err, task.CheckLimits(pod), checkEngine(pod, engine), idsOf(pod).checkPod(pod))
	h.SELinux, err = findSELinux(pod, engine)
	errs = append(errs, err, checkAppArmor(pod), checkOwnUsers(pod, engine))
	if pod.HasOwnUsers() {
		p.mapped = &mappedNetwork{}
	}
	return h, errors.Join(errs...)
}

// checkEngine refuses a pod that the chosen engine cannot run here.
func checkEngine(pod *manifest.Pod, engine Engine) error {
	if engine != Libcontainer {
		return nil
	}
	if rootless() {
		return errors.New("--engine libcontainer needs the real root; use --engine fast")
	}
	// It executes podinit again from PID 1's root, which has no shared libraries.
	if NeedsSharedLibraries() {
		return errors.New("--engine libcontainer needs the static binary with libseccomp that `make build` writes")
	}
	for _, app := range pod.Apps {
		activated := slices.ContainsFunc(app.Ports, func(p manifest.Port) bool { return p.SocketActivated })
		if activated && !isPid1(pod, app) {
			return fmt.Errorf("app %q: socketActivated: libcontainer cannot set LISTEN_PID "+
				"unless shareProcessNamespace is false; use --engine fast", app.Name)
		}
	}
	return nil
}

// layersOf lists the host's directories that make up an app's root, top first.
func layersOf(app *manifest.App) []string {
	switch {
	case app.Rootfs != "":
		return []string{app.Rootfs}
	case app.Resolved != nil:
		return app.Resolved.Layers
	default:
		return nil
	}
}

func seesHost(app *manifest.App) bool { return len(layersOf(app)) == 0 }

// visibleSubmounts lists the topmost mounts below /, less those that an app
// gets its own of.
func visibleSubmounts(mounts []*mountinfo.Info) (visible []string) {
	covered := ownDirs()
	slices.SortStableFunc(mounts, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	for _, m := range mounts {
		if m.Mountpoint == "/" || m.FSType == "autofs" ||
			slices.ContainsFunc(covered, func(dir string) bool { return mount.Within(m.Mountpoint, dir) }) {
			continue
		}
		covered, visible = append(covered, m.Mountpoint), append(visible, m.Mountpoint)
	}
	return visible
}

// LimitsLeft returns the limits that this process would escape by a move to the
// cgroup at destination, by the names of their files on cgroup v2.
func LimitsLeft(destination string) map[string]string { return cgroup.LimitsLeft(destination) }

const cgroupPrefix = "podinit-"

// Cgroup is a pod's cgroup, as the host sees it. It is stored, as JSON, so that
// a later launcher can remove it.
type Cgroup struct {
	Dirs cgroup.Group `json:"dirs"`
}

// Remove removes the cgroup of a pod whose PID 1 has ended.
func (c Cgroup) Remove() error {
	isForeign := func(d cgroup.Dir) bool { return !strings.HasPrefix(filepath.Base(d.Path), cgroupPrefix) }
	if slices.ContainsFunc(c.Dirs, isForeign) {
		return errors.New("the stored cgroup is not one of podinit's")
	}
	defer c.Dirs.RemoveStandIn()
	err := c.Dirs.Remove()
	if !errors.Is(err, unix.EBUSY) {
		return err
	}
	// PID 1 lets go of the pod's lock before it, and with it every app, has finished exiting.
	empty := make(chan struct{})
	go func() {
		c.Dirs.AwaitEmpty()
		close(empty)
	}()
	select {
	case <-empty:
	case <-time.After(exitTimeout):
	}
	return c.Dirs.Remove()
}

// exitTimeout bounds that wait, since a frozen process never finishes.
const exitTimeout = 10 * time.Second
