package controller

import (
	"errors"
	"fmt"
	"os"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/stage0/pods"
)

// This file deletes a StatefulSet's claims where its persistentVolumeClaimRetentionPolicy asks for that.

// ended also deletes the claims of a pod that a scale-down has stopped, if the policy says so.
func (k *statefulSet) ended(p *pod, end *api.Pod, now time.Time) {
	k.upkeep.ended(p, end, now)
	c, w := k.c, k.c.desired.Workload
	spec := w.StatefulSet
	isWanted := p.Index >= spec.Ordinals.Start && p.Index < spec.Ordinals.Start+spec.Replicas
	if spec.ClaimRetention.WhenScaled != manifest.DeleteClaims || isWanted {
		return
	}
	c.tasks.Go(func() {
		// If the set has grown again meanwhile, the claims are in use and stay.
		if err := removeOrdinalClaims(c.root, w, p.Index); err != nil {
			c.reporter.warn(err)
		}
	})
}

// RemoveScopedClaims deletes the claims of a StatefulSet that has been removed, if its policy says so.
func (w *Workload) RemoveScopedClaims() (errs error) {
	if w.err != nil {
		return nil
	}
	spec := w.Manifest().StatefulSet
	if spec == nil || spec.ClaimRetention.WhenDeleted != manifest.DeleteClaims {
		return nil
	}
	for i := range spec.Replicas {
		errs = errors.Join(errs, removeOrdinalClaims(w.root, w.Manifest(), spec.Ordinals.Start+i))
	}
	return errs
}

// removeOrdinalClaims deletes those of one ordinal's claims that are under the state root, and that nothing uses.
func removeOrdinalClaims(root string, w *manifest.Workload, ordinal int) (errs error) {
	for _, template := range w.StatefulSet.Claims {
		name := template.Name + "-" + workloads.OrdinalName(w.Name, ordinal)
		claim := pods.StoredClaim{Root: root, Namespace: w.Identity().Namespace, Name: name}
		if _, err := os.Lstat(claim.Path()); err != nil {
			continue
		}
		users, err := ClaimUsers(root)
		if err == nil {
			err = claim.Remove(users)
		}
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("persistentVolumeClaimRetentionPolicy: %w", err))
		}
	}
	return errs
}
