package manifest

import (
	"cmp"
	"math"
	"strconv"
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

// requestWhatAppsDo defaults the request for what the pod limits, as Kubernetes does.
func (p *Pod) requestWhatAppsDo() {
	own := &p.Resources
	if total := p.peak(
		func(r *Resources) int64 { return cmp.Or(r.Requests.CPU, r.Limits.CPU).Milli() },
	); total > 0 &&
		own.Limits.CPU != "" {
		own.Requests.CPU = cmp.Or(own.Requests.CPU, Quantity(strconv.FormatInt(total, 10)+"m"))
	}
	if total := p.peak(
		func(r *Resources) int64 { return r.Requests.Memory.Value() },
	); total > 0 &&
		own.Limits.Memory != "" {
		own.Requests.Memory = cmp.Or(own.Requests.Memory, Quantity(strconv.FormatInt(total, 10)))
	}
}

// peak returns the most that the apps need at once: an init app runs beside
// only the sidecars ahead of it.
func (p *Pod) peak(need func(*Resources) int64) (most int64) {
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
