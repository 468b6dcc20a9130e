package change

import (
	"slices"

	"podinit/internal/api"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// portChange names a host port that cannot change in place, or is empty. Its socket would have to be
// closed before the new one could be bound, and a change that fails could not go back.
func (p *Plan) portChange() string {
	held := p.now.Published
	for i, port := range pods.DescribePorts(p.ports) {
		if !slices.Contains(held, port) && slices.ContainsFunc(held, port.Overlaps) {
			return "host port " + pods.PortName(p.ports[i]) + " has another address or target"
		}
	}
	if servesDNS(p.request.Pod) != servesDNS(p.now.Pod) {
		return "whether an app serves port 53 decides the pod's resolver"
	}
	return ""
}

func servesDNS(pod *manifest.Pod) bool {
	const dnsPort = 53
	return slices.ContainsFunc(pod.Apps, func(app *manifest.App) bool {
		return slices.ContainsFunc(app.Ports, func(port manifest.Port) bool { return port.ContainerPort == dnsPort })
	})
}

// unheldPorts lists the new manifest's ports that no socket of the running pod is in the way of.
func (p *Plan) unheldPorts() []manifest.Port {
	return slices.DeleteFunc(slices.Clone(p.ports), func(port manifest.Port) bool {
		return slices.Contains(p.live.State().Ports, pods.PortName(port))
	})
}

// bindPorts returns all of the pod's forwards, and those of them that it has bound.
func (p *Plan) bindPorts() (all, bound []link.Forward, err error) {
	var unbound []manifest.Port
	for i, port := range pods.DescribePorts(p.ports) {
		if slices.Contains(p.now.Published, port) {
			all = append(all, pods.ForwardOf(p.ports[i], 0))
		} else {
			unbound = append(unbound, p.ports[i])
		}
	}
	bound, err = pods.BindPorts(p.request.Root, unbound)
	return append(all, bound...), bound, err
}

// recordPorts lets other commands see which of the host's ports the pod holds.
func recordPorts(state *pods.State, published []api.PublishedPort) {
	state.Published, state.Ports = published, nil
	for _, port := range published {
		state.Ports = append(state.Ports, pods.PortName(portOf(port)))
	}
}
