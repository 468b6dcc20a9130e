package change

import (
	"cmp"
	"errors"
	"slices"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// inheritFlags keeps the settings of the pod's `run` that are no part of its manifest, unless the request has its own.
func (p *Plan) inheritFlags() error {
	saved := p.request.Saved
	if saved.Engine == stage0.Auto {
		saved.Engine = ""
	}
	last, err := p.live.LastSaved()
	if errors.Is(err, pods.ErrNotSaved) {
		last, err = p.observedFlags(), nil
	}
	if err != nil {
		return err
	}
	saved.Engine = cmp.Or(saved.Engine, last.Engine, stage0.Auto)
	if !saved.NetworkByFlag {
		saved.Network, saved.NetworkByFlag = last.Network, last.NetworkByFlag
	} else if saved.Network != last.Network {
		p.Replace = cmp.Or(p.Replace, "--net differs")
	}
	if len(saved.Publish) == 0 {
		saved.Publish = last.Publish
	}
	saved.LogFormat, saved.Quiet, saved.TTY, saved.Term = last.LogFormat, last.Quiet, last.TTY, last.Term
	saved.Result, saved.Events, saved.TerminationLog = last.Result, last.Events, last.TerminationLog
	if saved.Config != "" || last.Config == "" {
		return nil
	}
	// The rules under which the pod was started still hold.
	saved.Config, saved.ConfigText = last.Config, last.ConfigText
	operator, err := config.Parse(saved.Config, saved.ConfigText)
	p.request.Operator = &operator
	return err
}

// observedFlags stands in for the flags of a pod that has kept none.
func (p *Plan) observedFlags() *pods.Saved {
	given := p.request.Saved
	last := &pods.Saved{Network: given.Network, NetworkByFlag: given.NetworkByFlag}
	if p.now == nil {
		return last
	}
	last.Engine = string(p.now.Host.Engine)
	own, _ := pods.PublishedPorts(p.now.Pod, nil)
	for _, port := range p.now.Published {
		if !slices.Contains(pods.DescribePorts(own), port) {
			last.Publish = append(last.Publish, portOf(port))
		}
	}
	return last
}

func portOf(published api.PublishedPort) manifest.Port {
	port := manifest.Port{
		HostPort:      published.HostPort,
		ContainerPort: published.ContainerPort,
		Protocol:      manifest.Protocol(published.Protocol),
	}
	if published.BindAddress != api.EveryAddress {
		port.HostIP = published.BindAddress
	}
	return port
}
