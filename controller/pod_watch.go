package controller

import (
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

const (
	// minSilence is the least time for which a PID 1 must be silent before it is killed.
	// A pod with a longer grace period is given that long.
	minSilence = 30 * time.Second
	// setupMargin is added to the grace period of a pod that is stopped before it has begun.
	setupMargin = 5 * time.Second
	// killTimeout is how long a workload that is stopping waits for a pod that it has killed.
	killTimeout = 10 * time.Second
)

// watch tells the loop of the pod's state, and returns when the pod ends.
func (c *controller) watch(p *pod) {
	watcher := pods.Watcher{
		Changed:    func(glance api.PodSummary) { c.post(func() { c.observe(p, glance) }) },
		Silent:     func(silence time.Duration) { c.post(func() { c.silent(p, silence) }) },
		Allowances: p.allowances,
	}
	watcher.Watch(p.handle())
}

// silent takes a pod whose PID 1 does not answer out of the rotation, and in the end kills it.
func (c *controller) silent(p *pod, silence time.Duration) {
	if p.hasEnded {
		return
	}
	if !p.isSilent {
		c.note("unready", p.Name, "its PID 1 does not answer")
	}
	p.isSilent, p.awaitingStatus, p.Ready, p.ReadySince = true, false, false, time.Time{}
	if silence >= max(minSilence, c.sample(p.Revision).TerminationGracePeriodSeconds.Duration()) {
		c.kill(p)
	}
}

// allow passes what is left of a Job's limits to the pod, if that has changed.
func (p *pod) allow(allowance workload.Allowance) {
	if p.allowance != nil && *p.allowance == allowance {
		return
	}
	p.allowance = &allowance
	// Only the loop sends, so there is room once an unsent allowance has been taken back.
	select {
	case <-p.allowances:
	default:
	}
	p.allowances <- allowance.At
}

type allowanceFunc = func(now time.Time) manifest.Allowance

// observe takes in what a pod's PID 1 says of the pod.
func (c *controller) observe(p *pod, now api.PodSummary) {
	if p.hasEnded {
		return
	}
	c.begun(p)
	if now.Ready && !p.Ready && (!p.awaitingStatus || p.ReadySince.IsZero()) {
		p.ReadySince = time.Now()
		c.note("ready", p.Name, "")
	} else if !now.Ready {
		p.ReadySince = time.Time{}
	} else if now.Restarts != p.Restarts && !p.awaitingStatus {
		// PID 1 need not tell of a restart until it is over.
		p.ReadySince = time.Now()
	}
	if p.Ready && !now.Ready && !now.Stopping && !c.traits().countsPods() {
		c.note("unready", p.Name, "")
	}
	if now.Stopping && !p.Stopping {
		c.note("stopping", p.Name, "on request")
	}
	if p.Ready && !now.Ready {
		p.unreadySince = time.Now()
	}
	p.awaitingStatus, p.isSilent, p.unhealthy = false, false, now.Unhealthy
	p.hasRun = p.hasRun || now.Started || now.Ready
	p.Ready, p.Stopping, p.Restarts = now.Ready, p.Stopping || now.Stopping, now.Restarts
}
