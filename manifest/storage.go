package manifest

import (
	"slices"
)

// Storage names what a pod writes that outlives it, and that may not bear a second writer.
type Storage struct {
	// Claim is the name of a writable claim that is not ReadWriteMany, or of any ReadWriteOncePod one.
	Claim string
	// HostPath is the path of a writable hostPath.
	HostPath string
}

// WrittenStorage returns the first claim and the first hostPath that the pod can write to. Like SinglePodClaim, it
// leaves out the claims that a workload's other pods never get.
func (p *Pod) WrittenStorage() Storage {
	var storage Storage
	for _, volume := range slices.Backward(p.Volumes) {
		claim := volume.Claim()
		mounted, writable := p.Mounts(volume.Name)
		switch {
		case claim != nil && claim.PerPod:
		case mounted && claim != nil && claim.AccessMode == ReadWriteOncePod:
			storage.Claim = claim.ClaimName
		case !writable:
		case claim != nil && !claim.ReadOnly && !claim.Shared():
			storage.Claim = claim.ClaimName
		case claim == nil && volume.HostPath != nil:
			storage.HostPath = volume.HostPath.Path
		}
	}
	return storage
}

// Storage is the WrittenStorage of the pod that was compiled with the workload. It needs a workload that this process
// has loaded.
func (w *Workload) Storage() Storage { return w.sample.WrittenStorage() }

// SinglePodClaim returns the name of the pod's first ReadWriteOncePod claim, or "".
func (p *Pod) SinglePodClaim() string {
	for _, volume := range p.Volumes {
		if claim := volume.Claim(); claim != nil && claim.AccessMode == ReadWriteOncePod && !claim.PerPod {
			return claim.ClaimName
		}
	}
	return ""
}
