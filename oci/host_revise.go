package oci

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"

	"github.com/moby/sys/mountinfo"
)

// This file is for the command that gives a running pod a new manifest. Its Hosts are those that PID 1 has told of.

// Lacks names what a pod needs that this Host was made without, and cannot be given. It is empty if there is nothing.
func (h *Host) Lacks(pod *manifest.Pod) string {
	for _, n := range neededControllers(pod) {
		if !h.Cgroup.Dirs.Has(n.controller) {
			return n.field + " needs the " + n.controller + " cgroup controller, which the pod was started without"
		}
	}
	if h.AppPids == 0 && h.Cgroup.Dirs.Has(cgroup.Pids) && defaultPids(pod, cgroup.KernelTasks()) > 0 {
		return "resources.limits.pids: the pod was started without a limit for apps that state none"
	}
	if !h.SELinux.suits(pod) {
		return "seLinuxOptions: the pod's files were labelled for the options that it was started with"
	}
	return ""
}

// Revised checks a new manifest as Inspect does, and returns the Host for it.
func (h *Host) Revised(pod *manifest.Pod) (*Host, error) {
	mounts, err := readMounts()
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	next := *h
	next.View, next.Submounts = HostView{}, nil
	if slices.ContainsFunc(pod.Apps, seesHost) && !rootless() {
		next.Submounts = visibleSubmounts(mounts)
	}
	next.Profiles, err = h.Confinement.readProfiles(pod)
	_, devicesErr := findDevices(pod)
	return &next, errors.Join(err, devicesErr, checkPrivilege(pod), task.CheckLimits(pod),
		checkEngine(pod, h.Engine), idsOf(pod).checkPod(pod), checkAppArmor(pod))
}

func readMounts() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) }

// ProfileOf returns the text of the file that is an app's seccomp profile, if it has one.
func (h *Host) ProfileOf(pod *manifest.Pod, app *manifest.App) string {
	return h.Profiles[h.Confinement.profileFile(profileOf(pod, app))]
}

// OpenViewForRevision is OpenView, but always opens the view. Without the real root that has no
// Namespace, and its Root is a detached copy of the host's mounts.
func (h *Host) OpenViewForRevision(pod *manifest.Pod) error {
	if err := h.describeView(pod, readMounts); err != nil {
		return err
	}
	if !rootless() {
		return h.View.open()
	}
	return thread.OnOwn(func() error {
		if err := newMountNamespace(); err != nil {
			return err
		}
		tree, err := mount.CloneRealPath("/", true, true)
		if err != nil {
			return fmt.Errorf("copy the host's mounts: %w", err)
		}
		h.View.Root = int(tree)
		return nil
	})
}

// Reweigh gives a running pod the weight that its new manifest's requests call for.
func (h *Host) Reweigh(from, to *manifest.Pod) error {
	requests := podRequests(to)
	if reflect.DeepEqual(requests, podRequests(from)) {
		return nil
	}
	if requests == nil {
		const oneCPU = 1000
		requests = linuxResources(&manifest.Resources{}, false)
		requests.CPU.Shares = sharesOf(oneCPU)
	}
	return h.Cgroup.Dirs.SetForPod(requests)
}

// Described returns the Host without what is of use only in PID 1. It may be called on nil.
func (h *Host) Described() *Host {
	if h == nil {
		return nil
	}
	described := *h
	described.DefaultFilters, described.View = nil, HostView{}
	return &described
}
