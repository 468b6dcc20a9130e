package controller

import (
	"podinit/internal/relay"
	"podinit/stage0/pods"
)

// podDescriptors is what a controller may hold for one pod: its lock, output, watch, network and processes.
const podDescriptors = 14

// portLimits share a controller's descriptors between its pods and the clients of its published ports.
type portLimits struct{ limits *relay.Limits }

// limitsOf returns the limits, with a reserve that is brought up to date for the controller's pods.
func (l *portLimits) limitsOf(c *controller, ports int) *relay.Limits {
	if l.limits == nil {
		l.limits = relay.NewLimits(func(err error) { c.reporter.warn(err) })
	}
	l.limits.Reserve(pods.MaxUnusedSockets + ports + podDescriptors*len(c.live))
	return l.limits
}

// dialerOf returns what connects to the ports of a pod that has begun.
func (c *controller) dialerOf(p *pod) *pods.Dialer {
	dialer := p.dialer()
	if dialer.Warn == nil {
		dialer.Warn = c.reporter.warn
	}
	return dialer
}
