package workload

import (
	"slices"

	"podinit/manifest"
)

// IsExclusive reports whether a pod that writes to this storage must have ended before
// its replacement starts. A claim always requires that. A hostPath often holds only
// logs or a socket, so it yields to a manifest that says how pods are replaced.
func IsExclusive(w *manifest.Workload, storage manifest.Storage) bool {
	stated := w.ReplacementStated != nil && *w.ReplacementStated
	return storage.Claim != "" || storage.HostPath != "" && !stated
}

// EffectiveSpec returns the spec to give to Step and Status. With one replica, it is
// stop-first if any revision that has a pod, or may get one, is exclusive.
func (d *Deployment) EffectiveSpec(
	spec *manifest.DeploymentSpec, current string, pods []Pod, exclusive func(revision string) bool,
) *manifest.DeploymentSpec {
	if spec.Replicas != 1 {
		return spec
	}
	if !exclusive(current) &&
		!slices.ContainsFunc(pods, func(pod Pod) bool { return exclusive(pod.Revision) }) &&
		!slices.ContainsFunc(d.Sets, func(s *Set) bool { return s.Size > 0 && exclusive(s.Revision) }) {
		return spec
	}
	stopFirst := *spec
	stopFirst.PodReplacementPolicy = manifest.TerminationComplete
	if !isReplicaSet(spec) {
		stopFirst.Strategy = manifest.RolloutStrategy{Type: manifest.Recreate}
	}
	return &stopFirst
}

// stopsFirst reports whether the instances of a Service may not overlap with their replacements.
func (s *Service) stopsFirst() bool {
	isSole := func(r *deployedRevision) bool { return r != nil && r.Exclusive && r.MaxScale == 1 }
	return isSole(s.serving) || isSole(s.latest)
}

// isBlocked reports whether a new instance of the revision must wait for another instance to end.
func (s *Service) isBlocked(r *deployedRevision) bool {
	return s.stopsFirst() && slices.ContainsFunc(s.instances, func(i *serviceInstance) bool { return !i.isOf(r) })
}
