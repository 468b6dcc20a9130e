package controller

import (
	"slices"
	"time"

	"podinit/stage0/pods"
)

// minServiceRecords is the fewest ended pods that a running workload other than a Job keeps,
// if the operator's limits allow. A rollout of more replicas keeps one for each.
const minServiceRecords = 10

// keepRecord adds an ended pod to the records, and holds them to the operator's limits.
func (c *controller) keepRecord(p *pod, failed bool, bytes int64) {
	if c.desired.Settings.Remove {
		c.discard(p.Name)
		return
	}
	r := record{Name: p.Name, Failed: failed && !p.Dismissed, Bytes: bytes, Job: p.Job, Last: c.stopping()}
	traits := c.traits()
	keepsCount := traits.replicas != nil || traits.hasRollouts && !traits.hasProxy
	if keepsCount && p.Dismissed && !c.stopping() {
		r.Failed = p.wasUnready || p.Restarts > 0
		r.Replaced = !r.Failed
	}
	// The pod has taken over the directory of any earlier one of its name.
	c.records = append(slices.DeleteFunc(c.records, func(earlier record) bool { return earlier.Name == p.Name }), r)
	c.trimRecords()
}

// trimRecords never drops the latest record. Of the others, those of failed pods go last.
func (c *controller) trimRecords() {
	most, room := pods.MostEnded(c.limits)
	if !c.stopping() {
		most = min(most, c.traits().recordLimit)
	}
	for _, r := range c.records {
		room -= r.Bytes
	}
	for len(c.records) > 1 && (len(c.records) > most || room < 0) {
		older := c.records[:len(c.records)-1]
		i := max(slices.IndexFunc(older, func(r record) bool { return !r.Failed }), 0)
		dropped := c.records[i]
		room += dropped.Bytes
		c.records = slices.Delete(c.records, i, i+1)
		c.discard(dropped.Name)
	}
}

// inheritRecords keeps the records of the ended workload that this one replaces, so
// that running a failed Job again does not lose the logs that say why it failed.
func (c *controller) inheritRecords(ended *Workload) {
	if c.desired.Settings.Remove {
		ended.removeRecords()
		return
	}
	for _, r := range ended.progress.Records {
		r.Replaced, r.Last, r.Inherited = true, false, true
		c.records = append(c.records, r)
	}
}

// CurrentPods is Pods without those that were replaced in good health, or belonged to an earlier workload.
func (w *Workload) CurrentPods() (names []string) {
	for _, r := range w.progress.Records {
		if !r.Replaced && !slices.Contains(w.LivePods(), r.Name) {
			names = append(names, r.Name)
		}
	}
	return append(names, w.LivePods()...)
}

// PreviousPod names the pod that ended last, before the present ones. For a workload that
// has ended, the present ones are those that it ended with. It gives "" if there is none.
func (w *Workload) PreviousPod() string {
	records := w.progress.Records
	// The last pod of a Job that ran its course ended before the Job did.
	if n := len(records); n > 0 && w.Ended() && !w.progress.Final.Stopped && !records[n-1].Inherited {
		records = records[:n-1]
	}
	for _, r := range slices.Backward(records) {
		if !r.Last && pods.Find(w.root, r.Name).Exists() {
			return r.Name
		}
	}
	return ""
}

// discard removes an ended pod's directory, unless a record or a live pod has the same name.
func (c *controller) discard(name string) {
	isRecorded := slices.ContainsFunc(c.records, func(r record) bool { return r.Name == name })
	if !isRecorded && !slices.ContainsFunc(c.live, func(p *pod) bool { return p.Name == name }) {
		c.tasks.Go(func() { removePod(c.root, name) })
	}
}

func removePod(root, name string) {
	// A child that is being forked holds, until it execs, a copy of each lock that was open.
	const tries, pause = 50, 10 * time.Millisecond
	for range tries {
		if pods.Find(root, name).Remove() == nil {
			return
		}
		time.Sleep(pause)
	}
}
