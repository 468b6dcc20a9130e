package controller

import (
	"fmt"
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
		Changed:    func(glance api.Glance) { c.post(func() { c.glanced(p, glance) }) },
		Silent:     func(silence time.Duration) { c.post(func() { c.silent(p, silence) }) },
		Allowances: p.allowances,
	}
	watcher.Watch(p.handle())
}

// silent takes a pod whose PID 1 does not answer out of the rotation, and in the end kills it.
func (c *controller) silent(p *pod, silence time.Duration) {
	if p.over {
		return
	}
	if !p.isSilent {
		c.note("unready", p.Name, "its PID 1 does not answer")
	}
	p.isSilent, p.unheard, p.Ready, p.ReadySince = true, false, false, time.Time{}
	if silence >= max(minSilence, c.sample(p.Revision).TerminationGracePeriodSeconds.Duration()) {
		c.kill(p)
	}
}

// dismiss tells a pod to stop, and kills it if its PID 1 is silent after the deadline.
// It blocks, so it must not run on the loop.
func (c *controller) dismiss(p *pod, deadline time.Time, overrideGrace bool) {
	if pods.Dismiss(p.handle(), deadline, overrideGrace) {
		c.post(func() { c.kill(p) })
	}
}

// killUnlessBegun bounds the stop of a pod whose PID 1 is stuck in its set-up, and so cannot be told.
func (c *controller) killUnlessBegun(p *pod) {
	time.AfterFunc(c.grace(p)+setupMargin, func() {
		c.post(func() {
			if !p.Begun {
				c.kill(p)
			}
		})
	})
}

// kill kills a pod's PID 1, once. The pod keeps its place until it has really ended.
func (c *controller) kill(p *pod) {
	if p.over || !p.killedAt.IsZero() {
		return
	}
	p.killedAt = time.Now()
	c.voice.warn(fmt.Errorf("pod %s does not answer, so it is killed", p.Name))
	go func() {
		if err := pods.Kill(p.handle()); err != nil {
			c.post(func() { c.voice.warn(err) })
		}
	}()
	time.AfterFunc(killTimeout, c.poke)
}

// abandonUnkillable lets a workload that is stopping end without the pods that SIGKILL
// did not end, such as those that are frozen or stuck in the kernel.
func (c *controller) abandonUnkillable(now time.Time) {
	for _, p := range c.pods() {
		if !p.over && !p.killedAt.IsZero() && now.Sub(p.killedAt) >= killTimeout {
			c.unkillable = append(c.unkillable, p.Name)
			end, _ := pods.Lost(p.Name, p.Created)
			c.ended(p, end, 0)
		}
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
