package controller

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/manifest"
	"podinit/policy/workload"
)

// dependencies is what a workload's loop knows of those that it depends on.
type dependencies struct {
	gate workload.Gate
	// awaited are those that hold its new pods back, and reports has the last report of each that exists.
	awaited []workload.Unmet
	reports map[string]*Report
	// held are the launches that wait.
	held []func()
}

// siblingKey returns the key of the workload of that name in this workload's namespace.
func (c *controller) siblingKey(name string) string {
	return manifest.Identity{Namespace: c.desired.Workload.Namespace, Name: name}.Key()
}

func (d *desired) revisionID() string { return d.UID + "/" + strconv.Itoa(d.current().Number) }

// standingOf judges a workload by its report. The pods are those of its current revision that are not stopping.
func standingOf(d *desired, r *Report, pods []*pod) workload.Standing {
	begun, ready := 0, 0
	for _, p := range pods {
		if p.hasRun {
			begun++
		}
		if p.Ready {
			ready++
		}
	}
	hasEnded := r.ExitCode != nil
	hasRun, isUp := hasEnded && !r.Stopped, !hasEnded && !r.Stopped
	return workload.Standing{
		Revision:  d.revisionID(),
		Started:   hasRun || isUp && begun == len(pods) && (begun > 0 || r.Wanted == 0),
		Healthy:   isUp && ready >= r.Wanted,
		Completed: hasRun && *r.ExitCode == 0,
		Failing:   r.Stalled != "" || hasRun && *r.ExitCode != 0,
		Down:      !isUp,
	}
}

func (c *controller) standing(r *Report) workload.Standing {
	isOther := func(p *pod) bool { return p.Stopping || p.Revision != c.current().Hash }
	return standingOf(c.desired, r, slices.DeleteFunc(c.pods(), isOther))
}

func (c *controller) asMember() workload.Member {
	return memberOf(c.desired.Workload, c.sample(c.current().Hash))
}

// memberOf says where a workload belongs in a stop. sample is one of its pods, or nil.
func memberOf(w *manifest.Workload, sample *manifest.Pod) workload.Member {
	isClaim := func(v manifest.Volume) bool { return v.PersistentVolumeClaim != nil }
	// A Job with a claim, such as a backup, is a client of the others.
	hasClaim := sample != nil && !traitsOf(w).countsPods() && slices.ContainsFunc(sample.Volumes, isClaim)
	return workload.Member{Name: w.Name, DependsOn: w.DependsOn, HoldsData: w.StatefulSet != nil || hasClaim}
}

// lookUp returns how another workload of the namespace is doing, and its last report. That is nil if there is none.
func (c *controller) lookUp(name string) (workload.Standing, *Report) {
	key := c.siblingKey(name)
	member := c.group.member(key)
	if member != nil {
		if latest := member.latest.Load(); latest != nil {
			return latest.standing, latest.report
		}
	}
	w := Find(c.root, key)
	switch {
	case w == nil || w.err != nil:
		return workload.Standing{}, nil
	case w.Ended() && !w.Interrupted():
		return standingOf(w.desired, w.progress.Final, nil), w.progress.Final
	}
	r := w.desired.report()
	r.Phase, r.Summary = "Starting", "its pods are being looked for"
	switch {
	case member != nil:
	case w.Live:
		r.Stalled, r.Summary = "runs in another process", "only workloads that run together can depend on each other"
	default:
		r.Stalled, r.Summary = "was interrupted", "`podinit resume` brings it back"
	}
	return workload.Standing{Revision: w.desired.revisionID(), Failing: r.Stalled != ""}, r
}

// wakeDependants has those that depend on a workload look at it again.
func (g *group) wakeDependants(key string) {
	isIt := func(d manifest.Dependency) bool { return d.Name == manifest.ParseKey(key).Name }
	for _, c := range g.all() {
		// One that has no report yet may have looked already.
		if latest := c.latest.Load(); latest == nil || slices.ContainsFunc(latest.member.DependsOn, isIt) {
			c.poke()
		}
	}
}

// passGate decides whether new pods may be launched, and restarts the workload if a dependency asks for that.
func (c *controller) passGate(now time.Time) {
	d, wanted := &c.dependencies, c.desired.Workload.DependsOn
	others := map[string]workload.Standing{}
	d.reports = map[string]*Report{}
	for _, dependency := range wanted {
		if standing, r := c.lookUp(dependency.Name); r != nil {
			others[dependency.Name], d.reports[dependency.Name] = standing, r
		}
	}
	passage := d.gate.Step(c.desired.revisionID(), wanted, others)
	if name := passage.RestartFor; name != "" {
		c.announce("restarting", "restarts, since "+name+" has changed")
		if _, err := c.restart(now); err != nil {
			c.reporter.warn(fmt.Errorf("restart after %s: %w", name, err))
		}
		passage = d.gate.Step(c.desired.revisionID(), wanted, others)
	}
	for _, unmet := range passage.Waived {
		c.reporter.warn(fmt.Errorf("%s starts without %s, which %s", c.desired.Workload, unmet.Name, d.fateOf(unmet)))
	}
	hadWaited := len(d.awaited) > 0
	d.awaited = passage.Awaited
	switch {
	case len(d.awaited) > 0 && !hadWaited:
		c.announce("waiting", d.summary())
	case len(d.awaited) == 0 && hadWaited:
		c.pending, d.held = append(c.pending, d.held...), nil
		if k, forgives := c.kind.(forgiver); forgives {
			k.forgive()
		}
	}
}

// whenCleared does a launch after the next commit that finds no dependency awaited.
func (c *controller) whenCleared(launch func()) {
	if d := &c.dependencies; len(d.awaited) > 0 {
		d.held = append(d.held, launch)
	} else {
		c.pending = append(c.pending, launch)
	}
}

// summary is as in "waits for db to be healthy, and migrate to complete".
func (d *dependencies) summary() string {
	var each []string
	for _, unmet := range d.awaited {
		goal := "start"
		switch unmet.Condition {
		case manifest.DependencyHealthy:
			goal = "be healthy"
		case manifest.DependencyCompleted:
			goal = "complete"
		default:
		}
		each = append(each, unmet.Name+" to "+goal)
	}
	return "waits for " + strings.Join(each, ", and ")
}

// fateOf says what has become of a dependency that is hopeless, as a predicate.
func (d *dependencies) fateOf(unmet workload.Unmet) string {
	switch r := d.reports[unmet.Name]; {
	case r == nil:
		return "does not exist"
	case r.Stopped:
		return "was stopped"
	case r.ExitCode != nil && *r.ExitCode != 0:
		return fmt.Sprintf("has failed (exit %d)", *r.ExitCode)
	case r.ExitCode != nil:
		return "has ended"
	default:
		return r.Stalled
	}
}

// describeDependencies names those that the workload waits for, and gives the last words of those that have failed.
func (c *controller) describeDependencies(r *Report) {
	d := &c.dependencies
	if len(d.awaited) == 0 || c.stopping() || r.ExitCode != nil {
		return
	}
	r.Phase, r.Summary, r.Settled, r.Stalled = "Waiting", d.summary(), false, ""
	for _, unmet := range d.awaited {
		r.Awaited = append(r.Awaited, c.siblingKey(unmet.Name))
		if !unmet.Hopeless {
			continue
		}
		if r.Stalled == "" {
			r.Phase, r.Stalled = "Stalled", "needs "+unmet.Name+", which "+d.fateOf(unmet)
		}
		other := d.reports[unmet.Name]
		if other == nil {
			continue
		}
		const mostDetails = 5
		for _, line := range append([]string{other.Summary}, other.Details[:min(len(other.Details), mostDetails)]...) {
			r.Details = append(r.Details, oneLine(unmet.Name+": "+line))
		}
	}
}
