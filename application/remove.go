package application

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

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
	for _, stage := range inStages(all, (*removal).isNeededBy) {
		for i, err := range inParallel(stage, (*removal).remove) {
			result := stage[i].result
			if err != nil {
				result.Outcome, errs = Failed, errors.Join(errs, fmt.Errorf("%s: %w", result, err))
			}
			results = append(results, result)
		}
	}
	return results, errs
}

// isNeededBy reports whether the other must stop first.
func (r *removal) isNeededBy(other *removal) bool {
	return r != other && r.result.Namespace == other.result.Namespace &&
		other.workload != nil && other.workload.Err() == nil &&
		namesDependency(other.workload.Manifest(), r.result.Name)
}

func (r *removal) remove() error {
	if r.workload != nil {
		return r.workload.ForceRemove()
	}
	if r.pod.Live {
		if _, err := r.pod.Stop(pods.StopOptions{Force: true}); err != nil {
			return err
		}
	}
	if err := r.pod.Remove(); !errors.Is(err, pods.ErrRemoved) {
		return err
	}
	return nil
}
