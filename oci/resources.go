package oci

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/manifest"
	"podinit/oci/internal/cgroup"
)

// The kernel's bounds on CPU shares and quota.
const (
	minShares, maxShares = cgroup.MinShares, cgroup.MaxShares
	minQuota             = 1000
)

// linuxResources converts requests and limits to cgroup settings, as the kubelet does.
func linuxResources(r *manifest.Resources, v2 bool) *specs.LinuxResources {
	linux := &specs.LinuxResources{Memory: &specs.LinuxMemory{}, CPU: &specs.LinuxCPU{}}
	if limit := r.Limits.Memory.Value(); limit > 0 {
		// Swap counts memory too, so this allows none.
		linux.Memory.Limit, linux.Memory.Swap = &limit, &limit
		if v2 {
			linux.Unified = map[string]string{cgroup.OOMGroup: "1"}
		}
	}
	if request := r.Requests.Memory.Value(); request > 0 {
		linux.Memory.Reservation = &request
	}
	if milli := r.Requests.CPU.Milli(); milli > 0 {
		linux.CPU.Shares = sharesOf(milli)
	}
	if milli := r.Limits.CPU.Milli(); milli > 0 {
		linux.CPU.Quota = new(max(milli*(cgroup.DefaultPeriod/1000), minQuota))
		linux.CPU.Period = new(uint64(cgroup.DefaultPeriod))
	}
	if limit := r.Limits.Pids.Value(); limit > 0 {
		linux.Pids = &specs.LinuxPids{Limit: &limit}
	}
	return linux
}

func sharesOf(milliCPU int64) *uint64 {
	return new(uint64(min(max(min(milliCPU, maxShares)*1024/1000, minShares), maxShares)))
}

// podRequests returns the settings that weigh a pod against its neighbours, or nil if it keeps the kernel's.
// A pod that requests no CPU does not get the kubelet's least share, as its neighbours include the host's own work.
func podRequests(pod *manifest.Pod) *specs.LinuxResources {
	var ofApps int64
	if pod.Rules().KubeletRequests && pod.Resources.Requests.CPU == "" {
		ofApps = pod.Peak((*manifest.Resources).RequestedMilliCPU)
	}
	if ofApps == 0 && pod.Resources.Requests == (manifest.ResourceList{}) {
		return nil
	}
	r := cgroup.Requests(linuxResources(&pod.Resources, false))
	if ofApps > 0 {
		r.CPU.Shares = sharesOf(ofApps)
	}
	return r
}

// RequestsCPU reports whether a pod's cgroup has a weight of its own.
func RequestsCPU(pod *manifest.Pod) bool {
	requests := podRequests(pod)
	return requests != nil && requests.CPU != nil && requests.CPU.Shares != nil
}

// podMemoryLimit returns the most memory that the apps may use together, or 0 if nothing bounds it.
func podMemoryLimit(pod *manifest.Pod) int64 {
	limit := func(r *manifest.Resources) int64 { return r.Limits.Memory.Value() }
	if own := limit(&pod.Resources); own > 0 {
		return own
	}
	if slices.ContainsFunc(pod.Apps, func(app *manifest.App) bool { return limit(&app.Resources) == 0 }) {
		return 0
	}
	return pod.Peak(limit)
}

// resources are an app's cgroup settings.
func (a *App) resources() *specs.LinuxResources {
	rules, own := a.pod.spec.Rules(), a.spec.Resources
	if rules.KubeletLimits {
		// Runtimes such as Java's and Go's size themselves by the cgroup that they can see.
		ofPod := &a.pod.spec.Resources.Limits
		own.Limits.Memory = cmp.Or(own.Limits.Memory, ofPod.Memory)
		own.Limits.CPU = cmp.Or(own.Limits.CPU, ofPod.CPU)
		own.Requests.CPU = cmp.Or(own.Requests.CPU, own.Limits.CPU)
	}
	r := linuxResources(&own, a.cgroup.OnlyV2())
	if rules.KubeletLimits && a.cgroup.OnlyV2() && a.cgroup.Has(cgroup.Memory) {
		r.Unified = map[string]string{cgroup.OOMGroup: "1"}
	}
	r.Devices = a.deviceRules()
	if rules.KubeletRequests {
		// The kubelet uses a memory request only for oom_score_adj.
		r.Memory.Reservation = nil
		if r.CPU.Shares == nil && a.cgroup.Has(cgroup.CPU) {
			r.CPU.Shares = new(uint64(minShares))
		}
	}
	return r
}

// A need is a field that only a cgroup controller can enforce.
type need struct{ field, controller string }

// neededControllers lists the pod's requests and limits, each with its controller.
func neededControllers(pod *manifest.Pod) (needs []need) {
	collect := func(owner string, r *manifest.Resources) {
		add := func(amount manifest.Quantity, kind, controller string) {
			if amount != "" {
				needs = append(needs, need{owner + "resources." + kind + "." + controller, controller})
			}
		}
		add(r.Limits.Memory, "limits", cgroup.Memory)
		if !pod.Rules().KubeletRequests || owner == "" {
			add(r.Requests.Memory, "requests", cgroup.Memory)
		}
		add(r.Limits.Pids, "limits", cgroup.Pids)
		add(r.Limits.CPU, "limits", cgroup.CPU)
		if r.Requests.CPU != r.Limits.CPU {
			add(r.Requests.CPU, "requests", cgroup.CPU)
		}
	}
	collect("", &pod.Resources)
	for _, app := range pod.Apps {
		collect(fmt.Sprintf("app %q: ", app.Name), &app.Resources)
	}
	return needs
}
