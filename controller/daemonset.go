package controller

import (
	"encoding/json"
	"time"

	"podinit/manifest"
	"podinit/policy/workload"
)

// daemonSet is the kind of a DaemonSet.
type daemonSet struct {
	upkeep
	state workload.DaemonSet
}

func daemonSetTraits(spec *manifest.DaemonSetSpec) traits {
	return traits{
		newKind:      newDaemonSet,
		hasRollouts:  true,
		historyLimit: spec.RevisionHistoryLimit,
		recordLimit:  minServiceRecords,
	}
}

func newDaemonSet(c *controller, saved json.RawMessage) (kind, error) {
	k := &daemonSet{}
	k.upkeep = upkeep{balancers{c: c}, &k.state.Upkeep}
	return k, restore(saved, &k.state)
}

func (k *daemonSet) reconcile(now time.Time) time.Time {
	c, update := k.c, k.c.current().Hash
	k.forgetCauses()
	plan := k.state.Step(c.desired.Workload.DaemonSet, update, c.isExclusive(update), c.observed(), now)
	k.follow(plan)
	return plan.WakeAt
}

func (k *daemonSet) describe(r *Report, now time.Time) {
	s := k.state.Status(k.c.desired.Workload.DaemonSet, k.c.current().Hash, k.c.observed(), now)
	s.ObservedGeneration = r.Metadata.Generation
	r.Ready, r.Wanted, r.Settled = s.NumberReady, 1, s.Complete
	r.Summary, r.Status = k.summary(1, s.NumberAvailable), asJSON(s)
	k.describePhase(r, now)
}

func (k *daemonSet) needs(string) bool { return false }

func (k *daemonSet) save() json.RawMessage { return asJSON(k.state) }
