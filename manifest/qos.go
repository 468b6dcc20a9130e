package manifest

import (
	"cmp"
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

func (r *Resources) setsCPUOrMemory() bool {
	return max(r.Limits.CPU.Milli(), r.Limits.Memory.Value(), r.Requests.CPU.Milli(), r.Requests.Memory.Value()) > 0
}

func (r *Resources) guaranteed() bool {
	cpu, memory := r.Limits.CPU, r.Limits.Memory
	return cpu.Milli() > 0 && cmp.Or(r.Requests.CPU, cpu).Milli() == cpu.Milli() &&
		memory.Value() > 0 && cmp.Or(r.Requests.Memory, memory).Value() == memory.Value()
}
