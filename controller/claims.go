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
			uses = append(uses, pods.ClaimUses(revision.Sample, w.desired.Workload.String())...)
		}
	}
	return uses
}

// checkClaims refuses a revision whose claims another pod or workload holds.
func (c *controller) checkClaims(w *manifest.Workload, t *template) error {
	wanted := pods.ClaimUses(t.Sample, w.String())
	if len(wanted) == 0 || traitsOf(w).isIdle {
		return nil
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
	if !traitsOf(old.Workload).isIdle && old.current().Hash == next.current().Hash {
		return checkSinglePodClaim(next.Workload, t.Sample)
	}
	return c.checkClaims(next.Workload, t)
}
