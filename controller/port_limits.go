package controller

import (
	"podinit/internal/relay"
	"podinit/stage0/pods"
)

// podDescriptors is what a controller may hold for one pod: its lock, output, watch, network and processes.
const podDescriptors = 14

// workloadDescriptors is what it holds for a workload: its lock, socket, events and leases.
const workloadDescriptors = 8

// portLimits returns the limits of the process's clients, with the workload's reserve brought up to date.
func (c *controller) portLimits(ports int) *relay.Limits {
	// A port has a second descriptor, of which the parent's is a copy.
	c.group.reserve(c, workloadDescriptors+2*ports+podDescriptors*len(c.live))
	return c.group.limits
}

// dialerOf returns what connects to the ports of a pod that has begun.
func (c *controller) dialerOf(p *pod) *pods.Dialer {
	dialer := p.dialer()
	if dialer.Warn == nil {
		dialer.Warn = c.reporter.warn
	}
	return dialer
}
