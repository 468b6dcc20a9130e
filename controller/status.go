package controller

import (
	"podinit/policy/workload"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A snapshot's channel is closed when there is a later one.
type snapshot struct {
	report   *Report
	standing workload.Standing
	member   workload.Member
	outdated chan struct{}
}

// describe returns the workload's present report.
func (c *controller) describe(now time.Time) *Report {
	r := c.desired.without(slices.Concat(c.closed.addresses, c.unpublished())).report()
	for _, p := range c.live {
		if !p.launched && len(c.dependencies.awaited) > 0 {
			continue
		}
		r.Pods = append(r.Pods, PodReport{
			Name:     p.Name,
			Revision: c.revision(p.Revision).Number,
			Ready:    p.Ready,
			Stopping: p.Stopping,
			Unprobed: p.Unprobed && !c.traits().countsPods() && !c.traits().hasProxy,
		})
	}
	c.kind.describe(r, now)
	r.describePorts()
	c.describeDependencies(r)
	c.describeClosedPorts(r)
	if !c.stopping() || r.ExitCode != nil {
		return r
	}
	r.Phase, r.Stopped, r.Settled, r.Stalled = "Stopping", true, false, ""
	exitCode := c.kind.describeStop(r, c.cause)
	if len(c.live) > 0 {
		return r
	}
	r.Phase, r.ExitCode = "Stopped", &exitCode
	if len(c.unkillable) > 0 {
		r.Unkillable, r.ExitCode = c.unkillable, new(codeInternal)
		r.Details = append(r.Details, "SIGKILL did not end "+strings.Join(c.unkillable, ", "))
	}
	return r
}

// publish makes a report the latest, if it differs from the last, and announces what is new in it.
func (c *controller) publish(r *Report) {
	before, old := c.latest.Load(), &Report{}
	next := &snapshot{report: r, standing: c.standing(r), member: c.asMember(), outdated: make(chan struct{})}
	if before != nil && before.standing == next.standing && reflect.DeepEqual(before.report, r) {
		return
	}
	c.latest.Store(next)
	c.group.wakeDependants(c.name)
	c.group.trimmer.Worked()
	if before != nil {
		old = before.report
		close(before.outdated)
	}
	switch {
	case c.traits().countsPods():
	case r.Settled && !old.Settled:
		c.announce("available", "is available: "+r.Summary)
	case r.Stalled != "" && r.Stalled != old.Stalled:
		c.announce("stalled", r.Stalled)
	}
	if c.options.Changed != nil {
		c.options.Changed(r)
	}
}
