package plan

import (
	"fmt"
	"strconv"

	"podinit/manifest"
)

func (p page) statefulSetSettings(name string, s *manifest.StatefulSetSpec) {
	first, bounds := s.Ordinals.Start, s.UpdateStrategy.RollingUpdate
	names := fmt.Sprintf("%s-%d", name, first)
	if s.Replicas > 1 {
		names += fmt.Sprintf(" to %s-%d", name, first+s.Replicas-1)
	}
	p.row("replicas", strconv.Itoa(s.Replicas), when(s.Replicas > 0, names), string(s.PodManagementPolicy))
	partition := fmt.Sprintf("from ordinal %d up", first+bounds.Partition)
	unavailable := fmt.Sprintf("up to %d unavailable", max(bounds.MaxUnavailable.Of(s.Replicas, false), 1))
	p.row("strategy", string(s.UpdateStrategy.Type), when(bounds.Partition > 0, partition),
		when(bounds.MaxUnavailable != "", unavailable))
	p.availability(s.MinReadySeconds)
	for _, claim := range s.Claims {
		p.row("claim of each pod", claim.Name+"-"+name+"-ORDINAL", string(claim.AccessMode), "never deleted")
	}
}

func (p page) daemonSetSettings(d *manifest.DaemonSetSpec, exclusive bool) {
	p.row("replicas", "1", "on this machine")
	surges := d.UpdateStrategy.Surges() && !exclusive
	p.row("strategy", string(d.UpdateStrategy.Type), when(surges, "the new pod starts before the old one stops"))
	p.availability(d.MinReadySeconds)
}

func (p page) availability(minReady manifest.Seconds) {
	p.row("available", when(minReady > 0, "once ready for "+minReady.Duration().String()))
}
