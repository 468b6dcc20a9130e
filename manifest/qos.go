package manifest

import (
	"cmp"
	"math"
)

// QOSClass returns Guaranteed, Burstable or BestEffort, by Kubernetes' rules.
func (p *Pod) QOSClass() string {
	if p.Resources.setsCPUOrMemory() {
		if p.Resources.guaranteed() {
			return "Guaranteed"
		}
		return "Burstable"
	}
	some, all := false, true
	for _, app := range p.Apps {
		some, all = some || app.Resources.setsCPUOrMemory(), all && app.Resources.guaranteed()
	}
	switch {
	case !some:
		return "BestEffort"
	case all:
		return "Guaranteed"
	default:
		return "Burstable"
	}
}

// Peak returns the most of something that the apps need at once: an init app runs beside only the sidecars ahead of it.
func (p *Pod) Peak(need func(*Resources) int64) (most int64) {
	var lasting int64
	for _, app := range p.Apps {
		together := lasting + min(need(&app.Resources), math.MaxInt64-lasting)
		most = max(most, together)
		if app.Role != Init {
			lasting = together
		}
	}
	return most
}

// RequestedMilliCPU returns the CPU request, which defaults to the limit.
func (r *Resources) RequestedMilliCPU() int64 { return cmp.Or(r.Requests.CPU, r.Limits.CPU).Milli() }

func (r *Resources) setsCPUOrMemory() bool {
	return max(r.Limits.CPU.Milli(), r.Limits.Memory.Value(), r.Requests.CPU.Milli(), r.Requests.Memory.Value()) > 0
}

func (r *Resources) guaranteed() bool {
	cpu, memory := r.Limits.CPU, r.Limits.Memory
	return cpu.Milli() > 0 && r.RequestedMilliCPU() == cpu.Milli() &&
		memory.Value() > 0 && cmp.Or(r.Requests.Memory, memory).Value() == memory.Value()
}
