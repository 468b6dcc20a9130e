package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"podinit/manifest"
	"podinit/stage0/pods"
)

var errNotEnded = errors.New("is running; stop it first, or use --force")

// Remove removes a workload that has ended, with its pods' records.
func (w *Workload) Remove() error {
	return w.removeIf(func(now *Workload) error {
		if !now.isOver() && (now.err == nil || len(now.progress.Pods) > 0) {
			return w.stillRunning()
		}
		return nil
	})
}

// ForceRemove stops the workload if it is running, and removes it.
func (w *Workload) ForceRemove() error {
	if w.Ended() {
		return w.Remove()
	}
	// The controller would give a pod that does not answer its whole grace period.
	for _, name := range w.LivePods() {
		go killIfSilent(pods.Find(w.root, name))
	}
	if w.Stop(nil) != nil {
		return w.abandon()
	}
	return w.Remove()
}

func killIfSilent(pod *pods.Pod) {
	if _, err := pod.Status(); errors.Is(err, os.ErrDeadlineExceeded) {
		_, _ = pod.Stop(pods.StopOptions{Force: true})
	}
}

func (w *Workload) stillRunning() error {
	return fmt.Errorf("workload %s %w", w.Name, errNotEnded)
}

// removeIf claims the directory, and removes the workload unless allowed refuses it as it then is.
func (w *Workload) removeIf(allowed func(now *Workload) error) error {
	claimed, err := w.claim()
	if errors.Is(err, ErrRunning) {
		return w.stillRunning()
	} else if err != nil {
		return err
	}
	defer func() { _ = claimed.Close() }()
	if now := w.find(); now != nil {
		if errors.Is(now.err, errNewer) {
			return now.err
		} else if err := allowed(now); err != nil {
			return err
		}
		now.removeRecords()
		if err := now.removeContainers(); err != nil {
			return err
		}
	}
	return w.remove()
}

func (w *Workload) removeRecords() {
	for _, name := range w.Pods() {
		if manifest.IsKey(name) {
			removePod(w.root, name)
		}
	}
}

// abandon stops the pods of a workload that cannot be adopted, and removes it.
func (w *Workload) abandon() error {
	if w.killedController {
		// Its successor did not answer either.
		w.killController(killParent)
		defer w.reviveNamespace()
	}
	return w.removeIf(func(now *Workload) (err error) {
		for _, p := range now.progress.Pods {
			if handle := pods.Find(w.root, p.Name); handle.Live {
				_, stopErr := handle.Stop(pods.StopOptions{Force: true})
				err = errors.Join(err, stopErr)
			}
		}
		return err
	})
}

// reviveNamespace gives the other workloads of the namespace a controller again, once theirs has been killed.
func (w *Workload) reviveNamespace() {
	if w.desired == nil || w.desired.Settings.Attached {
		return
	}
	hold, err := Namespace{w.root, w.Identity().Namespace}.Hold()
	if err != nil {
		w.warn(err)
		return
	}
	_ = hold.Close()
}

// Collect removes every workload that has ended, and what is left of one that was never made.
// It leaves one that went down with the machine, for `resume`. A namespace, unless empty, limits it to that.
func Collect(root, namespace string) (removed []string, err error) {
	if pods.CheckOwner(root) != nil {
		// The collection of pods says so.
		return nil, nil
	}
	entries, _ := os.ReadDir(workloadsDir(root))
	for _, entry := range entries {
		s := store{root, entry.Name()}
		switch w := s.find(); {
		case !manifest.IsKey(s.name) || s.isForeign() || s.hasController():
		case w == nil:
			_ = (&Workload{Name: s.name, store: s}).Remove()
		case namespace != "" && w.Identity().Namespace != namespace:
		case w.isOver() && !w.awaitsResume():
			// A new workload may have taken the name since.
			if removeErr := w.Remove(); removeErr == nil {
				removed = append(removed, w.Name)
			} else if !errors.Is(removeErr, errNotEnded) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	return removed, err
}

// pruneEnded holds the workloads that have ended to the limit on pods that have, but for those that `resume`
// would bring back, and Compose services, whose containers have files.
func (c *controller) pruneEnded() {
	most, _ := pods.MostEnded(c.limits)
	if entries, _ := os.ReadDir(workloadsDir(c.root)); len(entries) < most {
		return
	}
	all, _ := List(c.root)
	all = slices.DeleteFunc(all, func(w *Workload) bool {
		return w.Live || w.err != nil || !w.isOver() || w.Interrupted() || traitsOf(w.desired.Workload).isCompose
	})
	slices.SortFunc(all, func(a, b *Workload) int { return b.desired.Created.Compare(a.desired.Created) })
	for _, w := range all[min(len(all), max(most-1, 0)):] {
		_ = w.Remove()
	}
}
