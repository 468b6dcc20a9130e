package oci

import (
	"slices"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/task"
)

// PID 1's score, and the kubelet's for each QoS class.
const (
	initScore                  = -999
	guaranteedScore            = -997
	minBurstable, maxBurstable = 3, 999
	bestEffortScore            = 1000
)

// protectFromOOM makes PID 1 the kernel's last choice, if it may.
func (p *Pod) protectFromOOM() {
	p.launchOOMScore = task.OwnOOMScore()
	if p.held.MayExceedLimits() && p.launchOOMScore > initScore {
		p.protected = task.SetOwnOOMScore(initScore) == nil
	}
}

// oomScore returns the app's oom_score_adj, or nil if it may keep PID 1's.
func (a *App) oomScore() *int {
	switch p := a.pod; {
	case a.spec.OOMScoreAdj != nil:
		return a.spec.OOMScoreAdj
	case p.spec.Rules().OOMScoreByQOS && p.protected:
		return new(qosScore(p.spec, a.spec))
	case p.spec.Rules().OOMScoreByQOS:
		return new(max(qosScore(p.spec, a.spec), p.launchOOMScore))
	case p.protected:
		return &p.launchOOMScore
	default:
		return nil
	}
}

// qosScore returns the oom_score_adj that the kubelet gives an app, from its pod's QoS class and its share
// of the machine's memory.
func qosScore(pod *manifest.Pod, app *manifest.App) int {
	switch pod.QOSClass() {
	case "Guaranteed":
		return guaranteedScore
	case "BestEffort":
		return bestEffortScore
	}
	request := memoryRequest(app)
	// A sidecar is killed no sooner than the apps that it serves.
	if app.Role == manifest.Sidecar {
		var requests []int64
		for _, other := range pod.Apps {
			if other.Role == manifest.Main {
				requests = append(requests, memoryRequest(other))
			}
		}
		request = max(request, slices.Min(requests))
	}
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine)
	share := float64(request) / max(1, float64(machine.Totalram)*float64(machine.Unit))
	return min(max(bestEffortScore-int(min(share, 1)*bestEffortScore), minBurstable), maxBurstable)
}

func memoryRequest(app *manifest.App) int64 {
	if app.Resources.Requests.Memory == "" {
		return app.Resources.Limits.Memory.Value()
	}
	return app.Resources.Requests.Memory.Value()
}
