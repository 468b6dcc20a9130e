package pods

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/lock"
	"podinit/manifest"
	"podinit/oci"
)

// A ClaimUse says how a pod or a workload uses a claim. A pod's are part of its state.
type ClaimUse struct {
	// Claim is NAMESPACE/NAME. Path is set if that is bound to a PersistentVolume.
	Claim string `json:"claim"`
	Path  string `json:"path,omitempty"`
	// Holder is the workload, as in "deployment/db", or else the pod, as in "pod/db".
	Holder string `json:"holder"`
	// Pod is empty for the use that a workload makes as a whole.
	Pod    string `json:"pod,omitempty"`
	Writes bool   `json:"writes,omitempty"`
	// Shared allows other writers, and Exclusive no other pod at all.
	Shared    bool `json:"shared,omitempty"`
	Exclusive bool `json:"exclusive,omitempty"`
}

// ClaimUses lists the claims that the pod's apps mount, as uses of that holder as a whole.
func ClaimUses(pod *manifest.Pod, holder string) (uses []ClaimUse) {
	for _, volume := range pod.Volumes {
		claim := volume.Claim()
		if claim == nil {
			continue
		}
		use := ClaimUse{
			Claim:     pod.ClaimNamespace(claim) + "/" + claim.ClaimName,
			Holder:    holder,
			Exclusive: claim.AccessMode == manifest.ReadWriteOncePod,
		}
		use.Shared = claim.Shared() || claim.Declared && !use.Exclusive
		if volume.HostPath != nil {
			use.Path = volume.HostPath.Path
		}
		mounted, writable := pod.Mounts(volume.Name)
		if mounted {
			use.Writes = writable && !claim.ReadOnly
			uses = append(uses, use)
		}
	}
	return uses
}

func (u ClaimUse) sameStorage(other ClaimUse) bool {
	return u.Claim == other.Claim || u.Path != "" && u.Path == other.Path
}

// QualifiedHolder is Holder as a target of a command, which is unique across namespaces.
func (u ClaimUse) QualifiedHolder() string {
	namespace, _, _ := strings.Cut(u.Claim, "/")
	return manifest.Identity{Namespace: namespace, Name: u.Holder}.Key()
}

// conflict says why u cannot begin while the other use lasts, or is nil.
func (u ClaimUse) conflict(other ClaimUse) error {
	_, name, _ := strings.Cut(u.Claim, "/")
	u.Holder, other.Holder = u.QualifiedHolder(), other.QualifiedHolder()
	otherPod := u.Pod != "" && other.Pod != "" && u.Pod != other.Pod
	stop := "`podinit stop " + other.Holder + "`"
	switch {
	case !u.sameStorage(other):
		return nil
	case (u.Exclusive || other.Exclusive) && u.Holder != other.Holder:
		return fmt.Errorf("claim %s is ReadWriteOncePod, and %s uses it; "+
			"end that with %s, or use another claimName or namespace", name, other.Holder, stop)
	case (u.Exclusive || other.Exclusive) && otherPod:
		return fmt.Errorf("claim %s is ReadWriteOncePod, and pod %s of %s uses it", name, other.Pod, other.Holder)
	case u.Holder != other.Holder && u.Writes && other.Writes && (!u.Shared || !other.Shared):
		return fmt.Errorf("claim %s is being written by %s; end that with %s, use another claimName or namespace, "+
			"mount it with `readOnly: true`, "+
			"or give the volume `accessMode: ReadWriteMany` in both if they can share it",
			name, other.Holder, stop)
	default:
		return nil
	}
}

func firstConflict(wanted, others []ClaimUse) error {
	for _, use := range wanted {
		for _, other := range others {
			if err := use.conflict(other); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckClaims refuses uses that conflict with the others, or with those of a live pod.
func CheckClaims(root string, wanted, others []ClaimUse) error {
	if len(wanted) == 0 {
		return nil
	}
	if err := firstConflict(wanted, others); err != nil {
		return err
	}
	all, err := directories(root)
	if err != nil {
		return err
	}
	for _, p := range all {
		conflict := firstConflict(wanted, p.state.Claims)
		if conflict != nil && p.Live && !p.awaitEnding() {
			return conflict
		}
		if p.Live && conflict == nil || !writesAny(p.state.Claims, wanted) {
			continue
		}
		// A killed PID 1 gives up its lock before its apps have died, and one of them may be amid a write.
		if err := p.state.Cgroup.Remove(); err != nil {
			return fmt.Errorf("pod %s has ended, but a process of it may still be writing to a claim: %w", p.Name, err)
		}
	}
	return nil
}

// writesAny reports whether one of the uses writes to the storage of a wanted one.
func writesAny(uses, wanted []ClaimUse) bool {
	return slices.ContainsFunc(uses, func(use ClaimUse) bool {
		return use.Writes && slices.ContainsFunc(wanted, use.sameStorage)
	})
}

// HoldClaims checks the uses and makes them the pod's, in one step. They end with the pod.
func (d *Dir) HoldClaims(uses, others []ClaimUse) error {
	if len(uses) == 0 {
		return nil
	}
	for i := range uses {
		uses[i].Pod = filepath.Base(d.Path)
	}
	mutex, err := lockClaims(d.Root)
	if err != nil {
		return fmt.Errorf("lock the claims: %w", err)
	}
	defer func() {
		lock.Gate.Release(mutex)
		_ = mutex.Close()
	}()
	if err := CheckClaims(d.Root, uses, others); err != nil {
		return err
	}
	return d.Update(func(s *State) { s.Claims = uses })
}

// lockClaims takes an empty file's lock. No namespace can have that file's name.
func lockClaims(root string) (*os.File, error) {
	dir := oci.ClaimsDir(root)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, ".lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock.Gate.TakeWithin(file, false, gateTimeout); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
