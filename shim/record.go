package shim

import (
	"errors"
	"time"

	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// A podRecord is a supervised Pod's directory under the node's state root, by which
// `podinit ps` and the like find it. A nil one is for a Pod that could not get any.
type podRecord struct{ dir *pods.Dir }

// claimRecord takes the directory. If the Pod's name is that of a live pod, or of one that the
// node's operator has run, the pod gets the start of its sandbox's id as a suffix.
func claimRecord(pod *manifest.Pod, sandboxID string) (*podRecord, error) {
	const suffixLength = 8
	root := stage0.ChooseRoot(nil).Path
	if other := pods.Find(root, pod.Identity().Key()); other.Exists() && (other.Live || !other.IsKubelets()) {
		pod.Name = manifest.WithSuffix(pod.Name, "-"+manifest.NameFromText(sandboxID[:min(len(sandboxID), suffixLength)]))
	}
	dir, err := pods.Claim(root, pod.Identity().Key())
	if err != nil {
		return nil, err
	}
	state := pods.State{StartTime: time.Now().Unix(), Namespace: pod.Namespace, Sandbox: sandboxID}
	if err := dir.Record(state); err != nil {
		defer dir.Release()
		return nil, errors.Join(err, dir.Withdraw())
	}
	dir.KeepPrevious()
	return &podRecord{dir}, nil
}

func (r *podRecord) path() string {
	if r == nil {
		return ""
	}
	return r.dir.Path
}

// release lets go of the directory. A record that is kept stays within the operator's limits on ended pods.
func (r *podRecord) release(keep bool) {
	if r == nil {
		return
	}
	_ = r.dir.Clear(keep)
	r.dir.Release()
	if settings, err := config.Load(""); err == nil {
		pods.Prune(r.dir.Root, settings.Records)
	}
}
