package application

import (
	"sync"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// A member is a pod or workload that a plan creates or changes.
type member struct {
	namespace string
	entry     *entry
	change    change
	// isUser is set if it is not in the files, and only uses one of their objects.
	isUser               bool
	hasImages, isRefused bool
	// effect is nil until the member has been previewed.
	effect *effect
}

func (m *member) String() string { return m.entry.result(m.namespace, "").String() }

func (m *member) identity() manifest.Identity {
	return manifest.Identity{Namespace: m.namespace, Name: m.entry.Name}
}

// A change is what differs between applying a workload and applying a lone pod. Its steps come in this order.
type change interface {
	// pod returns the pod, or a sample of the workload's pods.
	pod() *manifest.Pod
	// at returns where it is written.
	at() document.Place
	// publish gives it one value of -p.
	publish(manifest.Port)
	// check refuses it for all that is known without its images.
	check() error
	// operator returns the operator's settings that check has held it to.
	operator() *config.Config
	useImages(map[string]*manifest.Image) error
	// preview changes nothing.
	preview() (*effect, error)
	commit() (outcome string, err error)
}

// An effect is what a change would do.
type effect struct {
	// outcome is Created, Restarted, Configured or Unchanged, and reasons name the fields that differ.
	outcome string
	reasons []string
	// droppedEnv names the variables that -e gave the last time, and does not give now.
	droppedEnv []string
	// ports and claims are those that the member would have afterwards.
	ports  []manifest.Published
	claims []pods.ClaimUse
}

// claimsOf names the claims that a pod mounts from the state root, but for those that are one replica's alone.
func claimsOf(pod *manifest.Pod) (names []string) {
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && !claim.PerPod {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

// inParallel calls do for each item, and returns the errors in the items' order.
func inParallel[T any](items []T, do func(T) error) []error {
	// Each call may hold a few descriptors, and a child process.
	const most = 64
	errs, slots := make([]error, len(items)), make(chan struct{}, most)
	var calls sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		calls.Go(func() {
			errs[i] = do(item)
			<-slots
		})
	}
	calls.Wait()
	return errs
}
