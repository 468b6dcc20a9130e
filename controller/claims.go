package controller

import (
	"fmt"

	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/stage0/pods"
)

// ClaimUses lists the claims that the workloads under root hold, even between two pods.
// It reads only what is stored, so it needs no controller.
func ClaimUses(root string) []pods.ClaimUse { return claimUsesExcept(root, "") }

func claimUsesExcept(root, name string) (uses []pods.ClaimUse) {
	all, _ := List(root)
	for _, w := range all {
		if w.Name == name || w.err != nil || w.isOver() {
			continue
		}
		if w.progress.Stop != nil || traitsOf(w.desired.Workload).isIdle {
			continue
		}
		// A workload whose template cannot be read starts no pod, and its live pods hold their own claims.
		template, err := w.template(w.desired.current().Hash)
		if err != nil || template == nil {
			continue
		}
		if revision, err := workloads.Compile(template); err == nil {
			own, _ := claimUsesOf(w.desired.Workload, revision)
			uses = append(uses, own...)
		}
	}
	return uses
}

// claimUsesOf lists the claims that the workload's pods have at that revision.
func claimUsesOf(w *manifest.Workload, revision *workloads.Revision) (uses []pods.ClaimUse, err error) {
	samples, err := revision.Samples(w)
	for _, sample := range samples {
		uses = append(uses, pods.ClaimUses(sample, w.String())...)
	}
	return uses, err
}

// checkClaims refuses a revision whose claims another pod or workload holds.
func (c *controller) checkClaims(w *manifest.Workload, t *template) error {
	wanted, err := claimUsesOf(w, t.Revision)
	if len(wanted) == 0 || traitsOf(w).isIdle {
		return err
	}
	if err := checkSinglePodClaim(w, t.Sample); err != nil {
		return err
	}
	return pods.CheckClaims(c.root, wanted, claimUsesExcept(c.root, c.name))
}

// checkSinglePodClaim is for `scale` and `rollout undo`, which pair a template with replicas of another manifest.
func checkSinglePodClaim(w *manifest.Workload, sample *manifest.Pod) error {
	claim, replicas := sample.SinglePodClaim(), traitsOf(w).replicas
	if claim != "" && replicas != nil && *replicas > 1 {
		return fmt.Errorf("claim %s is ReadWriteOncePod, so %s can have only 1 replica", claim, w)
	}
	return nil
}

// checkNewClaims is checkClaims for a change. One that takes no new claim is never refused for them.
func (c *controller) checkNewClaims(old, next *desired, t *template) error {
	if !traitsOf(old.Workload).isIdle && old.current().Hash == next.current().Hash &&
		!addsOrdinals(old.Workload.StatefulSet, next.Workload.StatefulSet) {
		return checkSinglePodClaim(next.Workload, t.Sample)
	}
	return c.checkClaims(next.Workload, t)
}
