package controller

import (
	"errors"
	"fmt"

	"podinit/manifest"
	"podinit/stage0/pods"
)

// Sample returns a pod as the workload would now make it, or nil if it can make no more.
func (w *Workload) Sample() (*manifest.Pod, error) {
	if w.err != nil {
		return nil, w.err
	}
	revision, err := w.currentRevision()
	if revision == nil {
		return nil, err
	}
	return revision.Sample, nil
}

// ClaimUsers lists the claims of the workloads under root that have pods, or may make some.
// Unlike ClaimUses, it counts one that is stopped or scaled to nothing.
func ClaimUsers(root string) (users []pods.ClaimUser, err error) {
	all, err := List(root)
	for _, w := range all {
		uses, readErr := w.claimUses()
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("cannot tell which claims workload %s has: %w", w.Name, readErr))
		}
		for _, use := range uses {
			isStopped := w.isOver() || traitsOf(w.desired.Workload).isIdle
			users = append(users, pods.ClaimUser{ClaimUse: use, Stopped: isStopped})
		}
	}
	return users, err
}

func (w *Workload) claimUses() ([]pods.ClaimUse, error) {
	if w.err != nil {
		return nil, w.err
	}
	revision, err := w.currentRevision()
	if revision == nil {
		return nil, err
	}
	return claimUsesOf(w.desired.Workload, revision)
}
