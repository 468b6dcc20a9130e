package controller

import (
	"fmt"
	"time"

	"podinit/stage0/pods"
)

// grace returns how long the pod's stop may take from now.
func (c *controller) grace(p *pod) time.Duration {
	if at := c.killAt(); !at.IsZero() {
		return max(time.Until(at), 0)
	}
	return c.sample(p.Revision).TerminationGracePeriodSeconds.Duration()
}

// stop dismisses a pod: it gets no more clients, and is told to stop once it has drained.
func (c *controller) stop(p *pod) {
	if p.Dismissed || p.hasEnded {
		return
	}
	p.Stopping, p.Dismissed, p.wasUnready = true, true, !p.Ready
	p.dismissed.Store(true)
	if !p.launched {
		// It is not on record, so it cannot be launched.
		p.hasEnded = true
		go c.post(func() { c.ended(p, nil, 0) })
		return
	}
	c.note("stopping", p.Name, "")
	p.drained = allOf(c.kind.drain(p), c.drainNetwork(p), c.lent)
	if p.drained == nil {
		now := make(chan struct{})
		close(now)
		p.drained = now
	}
	if p.Begun {
		c.sendStop(p)
	} else {
		c.killUnlessBegun(p)
	}
}

// sendStop tells a dismissed pod to stop, once it has drained. It first waits for the dismissal to be
// stored, or a successor would count the pod's end as a failure.
func (c *controller) sendStop(p *pod) {
	drained, grace, killAt := p.drained, c.grace(p), c.killAt()
	stored := make(chan struct{})
	c.pending = append(c.pending, func() { close(stored) })
	go func() {
		select {
		case <-stored:
		case <-time.After(storeRetry):
		}
		select {
		case <-drained:
		case <-time.After(grace):
		}
		if killAt.IsZero() {
			c.dismiss(p, time.Now().Add(grace), false)
		} else {
			c.dismiss(p, killAt, true)
		}
	}()
}

// dismiss tells a pod to stop, and kills it if its PID 1 is silent after the deadline.
// It blocks, so it must not run on the loop.
func (c *controller) dismiss(p *pod, deadline time.Time, overrideGrace bool) {
	if handle := p.ownHandle(); handle != nil && pods.Dismiss(handle, deadline, overrideGrace) {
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
	if p.hasEnded || !p.killedAt.IsZero() {
		return
	}
	p.killedAt = time.Now()
	c.reporter.warn(fmt.Errorf("pod %s does not answer, so it is killed", p.Name))
	go func() {
		handle := p.ownHandle()
		if handle == nil {
			return
		}
		if err := pods.Kill(handle); err != nil {
			c.post(func() { c.reporter.warn(err) })
		}
	}()
	time.AfterFunc(killTimeout, c.poke)
}
