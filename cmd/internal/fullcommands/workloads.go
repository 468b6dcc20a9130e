package fullcommands

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/policy"
	"podinit/stage0/pods"
)

// Find returns nil if no workload has that key.
func (Workloads) Find(s *commands.Session, name string) commands.Workload {
	w := controller.Find(s.Root().Path, name)
	if w == nil {
		return nil
	}
	return newTarget(s, w)
}

// listWorkloads lists the workloads that --namespace leaves.
func listWorkloads(s *commands.Session) ([]*controller.Workload, error) {
	all, err := controller.List(s.Root().Path)
	return slices.DeleteFunc(all, func(w *controller.Workload) bool { return !s.InNamespace(w.Identity().Namespace) }), err
}

// List returns the workloads in the order of their names.
func (Workloads) List(s *commands.Session) (targets []commands.Workload, err error) {
	all, err := listWorkloads(s)
	for _, w := range all {
		targets = append(targets, newTarget(s, w))
	}
	return targets, err
}

// Summarize asks all workloads at once for what `ps` shows. It starts no controller for one that lacks it.
func (Workloads) Summarize(s *commands.Session) (objects []json.RawMessage, table string, err error) {
	all, err := listWorkloads(s)
	if err != nil {
		return nil, "", err
	}
	reports := make([]*controller.Report, len(all))
	var asking sync.WaitGroup
	for i, w := range all {
		asking.Go(func() {
			if r, err := w.Peek(); !errors.Is(err, controller.ErrRemoved) {
				reports[i] = r
			}
		})
	}
	asking.Wait()
	reports = slices.DeleteFunc(reports, func(r *controller.Report) bool { return r == nil })
	for _, r := range reports {
		object, err := json.Marshal(r.Object)
		if err != nil {
			return nil, "", err
		}
		objects = append(objects, object)
	}
	return objects, workloadTable(reports, time.Now()), nil
}

// Collect removes the workloads that have ended.
func (Workloads) Collect(s *commands.Session) ([]string, error) {
	return controller.Collect(s.Root().Path, s.Namespace)
}

// FreeName lets a pod have the name of a workload that has ended.
func (Workloads) FreeName(s *commands.Session, root, name string) error {
	return keepFromFiles(s, controller.FreeName(root, name))
}

// keepFromFiles prints the error that a name is in use, and returns only its exit code.
// That keeps it from --result and the like, which the name's holder may be writing.
func keepFromFiles(s *commands.Session, err error) error {
	if !errors.Is(err, controller.ErrRunning) {
		return err
	}
	s.Report.Error(err)
	return commands.ExitCode(policy.CodeInternal)
}

// HeldImages returns words for a workload or saved pod that holds each image.
func (Workloads) HeldImages(root string) (map[string]string, error) {
	held, err := pods.HeldImages(root)
	if err != nil {
		return nil, err
	}
	byWorkloads, err := controller.HeldImages(root)
	maps.Copy(held, byWorkloads)
	return held, err
}

// ClaimUses lists the claims that workloads hold.
func (Workloads) ClaimUses(root string) []pods.ClaimUse { return controller.ClaimUses(root) }

// IsOutput reports whether the file is a workload's, even one whose controller is down and so holds no lock on it.
func (Workloads) IsOutput(root, file string) bool { return controller.IsOutput(root, file) }
