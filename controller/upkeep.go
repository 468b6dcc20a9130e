package controller

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"podinit/internal/api"
	"podinit/policy/workload"
)

// upkeep is what the kinds of a StatefulSet and a DaemonSet share: their ports, and the account of failed pods.
type upkeep struct {
	balancers
	memory *workload.Upkeep
}

func (k *upkeep) ended(p *pod, end *api.Pod, now time.Time) {
	k.drain(p)
	if end == nil || p.Stopping || end.Status.Reason == "Stopped" {
		return
	}
	f := k.memory.Failed(p.Pod, k.c.sample(p.Revision).Backoff, now)
	f.Cause, f.InSetup = "pod "+p.Name+" ended: "+failureText(end), end.Status.Reason == reasonSetup
}

// accepted cuts the back-off short once an apply has passed the checks that a pod failed.
func (k *upkeep) accepted() {
	maps.DeleteFunc(k.memory.Failures, func(_ int, f *workload.Failure) bool { return f.InSetup })
}

// forgetCauses stops reporting each failure whose successor has got further.
func (k *upkeep) forgetCauses() {
	for _, p := range k.c.live {
		f := k.memory.Failures[p.Index]
		if f != nil && f.Revision == p.Revision && (p.Ready || p.Begun && f.InSetup) {
			f.Cause, f.InSetup = "", false
		}
	}
}

// describePhase fills in the phase and the failures of a report whose Settled is known.
func (k *upkeep) describePhase(r *Report, now time.Time) {
	const mostDetails = 20
	inSetup := false
	for _, index := range slices.Sorted(maps.Keys(k.memory.Failures)) {
		f := k.memory.Failures[index]
		inSetup = inSetup || f.InSetup
		if f.Cause != "" && len(r.Details) < mostDetails {
			r.Details = append(r.Details, f.Cause)
		}
	}
	switch {
	case r.Settled:
		r.Phase = "Available"
	case inSetup:
		r.Phase, r.Stalled = "Stalled", "cannot set up its pods"
	case k.memory.HasReachedGoal():
		r.Phase = "Degraded"
	case k.memory.IsStalled(now):
		r.Phase, r.Stalled = "Stalled", fmt.Sprintf("has made no progress for %v", workload.StallAfter)
	default:
		r.Phase = "Progressing"
	}
}

// summary is the report's line on the pods, in a Deployment's words.
func (k *upkeep) summary(wanted, available int) string {
	var updated, old, terminating int
	for _, p := range k.c.live {
		switch {
		case p.Stopping:
			terminating++
		case p.Revision == k.c.current().Hash:
			updated++
		default:
			old++
		}
	}
	text := fmt.Sprintf("revision %d: %d of %d updated, %d available", k.c.current().Number, updated, wanted, available)
	if old > 0 {
		text += fmt.Sprintf(", %d old", old)
	}
	if terminating > 0 {
		text += fmt.Sprintf(", %d terminating", terminating)
	}
	return text
}

func (k *upkeep) describeStop(r *Report, cause *stopCause) int { return describeServiceStop(r, cause) }
