package application

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"podinit/controller"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/stage0/pods"
)

// A removal is a pod or workload to stop and remove. It has one of the two.
type removal struct {
	result   Result
	workload *controller.Workload
	pod      *pods.Pod
	// err says why the pod did not stop.
	err error
}

// findNamed returns the removal of the pod or workload that has an entry's name and kind, or nil.
func findNamed(root, namespace string, e *entry, warn func(error)) *removal {
	r := &removal{result: e.result(namespace, Removed)}
	if e.Kind == podKind {
		r.pod = findPod(root, r.result.Identity())
		if !r.pod.Exists() || !r.pod.IsIn(namespace) {
			return nil
		}
		return r
	}
	r.workload = findWorkload(root, r.result.Identity())
	if r.workload == nil {
		return nil
	}
	r.workload.Warn = warn
	if r.workload.Err() != nil {
		r.result.Kind = cmp.Or(e.Kind, "Workload")
	} else if r.result.Kind = r.workload.Manifest().Kind; e.Kind != "" && e.Kind != r.result.Kind {
		return nil
	}
	return r
}

// findRecorded is findNamed for an entry of a record. It passes over what has taken the name since.
func findRecorded(root, namespace string, e *entry, warn func(error)) *removal {
	if e.Member == nil {
		return nil
	}
	r := findNamed(root, namespace, e, warn)
	if r == nil || r.workload != nil && !isAsApplied(r.workload, e) || r.pod != nil && !isFrom(r.pod, e.Origin) {
		return nil
	}
	return r
}

// isFrom reports whether a lone pod was last started from the file of an origin.
func isFrom(pod *pods.Pod, origin Origin) bool {
	saved, err := pod.LastSaved()
	if err != nil || len(saved.Files) == 0 {
		return false
	}
	own := kubernetes.AsApplied(saved.Files[0])
	wanted := kubernetes.AsApplied(manifest.Source{File: origin.Path})
	return origin.Path == "" || filepath.Join(own.Dir, filepath.Base(own.File)) == wanted.File
}

// removeAll stops and removes pods and workloads: dependants first, and otherwise all at once.
func removeAll(all []*removal) (results []Result, errs error) {
	// Nothing can depend on a lone pod, which may well be a client of the workloads.
	inParallel(all, func(r *removal) error {
		if r.pod != nil && r.pod.Live {
			_, r.err = r.pod.Stop(pods.StopOptions{Force: true})
		}
		return nil
	})
	byNamespace := map[string][]*controller.Workload{}
	for _, r := range all {
		if r.workload != nil && r.workload.IsWanted() {
			byNamespace[r.result.Namespace] = append(byNamespace[r.result.Namespace], r.workload)
		}
	}
	inParallel(slices.Collect(maps.Values(byNamespace)), func(workloads []*controller.Workload) error {
		// The removal forces one that has not stopped.
		controller.StopAll(workloads, nil, func(*controller.Workload, error) {})
		return nil
	})
	for i, err := range inParallel(all, (*removal).remove) {
		result := all[i].result
		if err != nil {
			result.Outcome, errs = Failed, errors.Join(errs, fmt.Errorf("%s: %w", result, err))
		}
		results = append(results, result)
	}
	return results, errs
}

func (r *removal) remove() error {
	if r.workload != nil {
		// One that ran with --rm has gone by itself.
		now := r.workload.Again()
		if now == nil {
			return nil
		}
		now.Warn = r.workload.Warn
		return now.ForceRemove()
	}
	if r.err != nil {
		return r.err
	}
	if err := r.pod.Remove(); !errors.Is(err, pods.ErrRemoved) {
		return err
	}
	return nil
}
