package controller

import (
	"errors"
	"fmt"

	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/stage0/pods"
)

// currentRevision compiles the template of the workload's latest revision. It returns nil if that is no longer kept.
func (w *Workload) currentRevision() (*workloads.Revision, error) {
	if w.err != nil {
		return nil, w.err
	}
	template, err := w.template(w.desired.current().Hash)
	if err != nil || template == nil {
		return nil, err
	}
	return workloads.Compile(template)
}

// Sample returns a pod as the workload would now make it, or nil if it can make no more.
func (w *Workload) Sample() (*manifest.Pod, error) {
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
		revision, readErr := w.currentRevision()
		var uses []pods.ClaimUse
		if revision != nil {
			uses, readErr = claimUsesOf(w.desired.Workload, revision)
		}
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
