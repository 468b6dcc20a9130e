package workloads

import (
	"cmp"

	"podinit/internal/document"
	"podinit/manifest"
)

// readDaemonSet reads a DaemonSet, which has one pod on this machine.
func (r *reader) readDaemonSet() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	spec := &manifest.DaemonSetSpec{
		UpdateStrategy:       manifest.DaemonStrategy{Type: manifest.UpdateRolling},
		RevisionHistoryLimit: 10,
	}
	r.w.DaemonSet = spec
	r.Decode(at, spec)
	r.checkDaemonStrategy(at.Field("updateStrategy").Field("rollingUpdate"), &spec.UpdateStrategy)
	*r.w.ReplacementStated = spec.UpdateStrategy.Surges()
	var labels map[string]string
	if r.instance.Hash != "" {
		labels = map[string]string{revisionLabel: r.instance.Hash}
	}
	pod := r.readPod(at.Field("template"), labels)
	r.readSelector(at.Field("selector"), pod)
	if pod == nil {
		return
	}
	r.checkKeepsRunning(pod)
	r.readPorts(pod)
}

// checkDaemonStrategy fills in and checks the bounds, which Kubernetes lets stand beside OnDelete.
func (r *reader) checkDaemonStrategy(rolling document.Place, strategy *manifest.DaemonStrategy) {
	bounds := &strategy.RollingUpdate
	if strategy.Type != manifest.UpdateRolling {
		*bounds = manifest.RolloutBounds{}
		return
	}
	bounds.MaxSurge, bounds.MaxUnavailable = cmp.Or(bounds.MaxSurge, "0"), cmp.Or(bounds.MaxUnavailable, "1")
	r.checkPercentage(rolling.Field("maxSurge"), bounds.MaxSurge)
	r.checkPercentage(rolling.Field("maxUnavailable"), bounds.MaxUnavailable)
	switch stopsFirst := bounds.MaxUnavailable.Of(1, true) > 0; {
	case r.Doubtful(rolling, "maxSurge", "maxUnavailable"):
	case stopsFirst && strategy.Surges():
		r.Errorf(rolling.Field("maxSurge"), "needs `maxUnavailable: 0` in a DaemonSet")
	case !stopsFirst && !strategy.Surges():
		r.Errorf(rolling.Field("maxUnavailable"),
			"cannot be 0 when maxSurge is 0, as no pod could ever be replaced; raise one")
	}
}
