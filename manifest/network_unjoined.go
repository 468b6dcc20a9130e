package manifest

import "slices"

// Unjoined returns a copy of a pod without what Joined has added, though its variables keep their addresses.
func (p *Pod) Unjoined() *Pod {
	unjoined := *p
	unjoined.Network, unjoined.Apps = Network{}, slices.Clone(p.Apps)
	for i, shared := range p.Apps {
		app := *shared
		unjoined.Apps[i], app.Env = &app, app.Env[min(len(p.Network.Variables), len(app.Env)):]
	}
	return &unjoined
}
