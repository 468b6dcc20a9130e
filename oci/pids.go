package oci

import (
	"fmt"

	"podinit/manifest"
	"podinit/oci/internal/cgroup"
)

const (
	// initThreads is the room that PID 1 needs. The Go runtime dies if it cannot start a thread.
	initThreads = 32
	// reservedPerApp covers an app's init process, which is outside the app's cgroup,
	// and its start, which on cgroup v1 gets past the apps' limit.
	reservedPerApp = 2
	// defaultPidsPercent is the share of the kernel's limit that systemd gives a service.
	defaultPidsPercent = 15
)

// appPids returns the limit on the tasks of all the pod's apps together, beyond
// any that the pod states. It is 0 if there is none.
func appPids(pod *manifest.Pod, parent cgroup.Group, callers cgroup.Limits) (int64, error) {
	limit := defaultPids(pod, cgroup.KernelTasks())
	free, limited := parent.FreePids(callers)
	if !limited {
		return limit, nil
	}
	apps := int64(len(pod.Apps))
	reserved := initThreads + reservedPerApp*apps
	if free < reserved+apps {
		return 0, fmt.Errorf("a pids limit on podinit's cgroup leaves room for %d tasks, "+
			"and this pod needs at least %d; raise it", free, reserved+apps)
	}
	if limit == 0 {
		return free - reserved, nil
	}
	return min(limit, free-reserved), nil
}

// defaultPids is the limit of a pod that states none, or 0 if it needs none. An
// app's own limit is added to it, so that the default never takes from that.
func defaultPids(pod *manifest.Pod, kernelTasks int64) int64 {
	if pod.Resources.Limits.Pids.Value() > 0 {
		return 0
	}
	limit, needed := kernelTasks*defaultPidsPercent/100, false
	for _, app := range pod.Apps {
		stated := app.Resources.Limits.Pids.Value()
		limit += min(stated, kernelTasks)
		needed = needed || stated == 0
	}
	if !needed {
		return 0
	}
	return min(limit, kernelTasks)
}

// limitOnlyPids is the short way to limit a pod that states no resources. The
// libcontainer engine cannot take it, as it needs one path in every hierarchy.
func (p *Pod) limitOnlyPids() (err error) {
	p.cgroup, err = p.cgroup.LimitTasks("apps", p.host.AppPids)
	return err
}
