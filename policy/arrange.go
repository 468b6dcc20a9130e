package policy

import (
	"cmp"

	"podinit/manifest"
)

// arrange makes the pod's apps and groups those of a manifest, and links them. Those of the same
// name among known keep their state. An app whose role or group differs must be down.
func (p *Pod) arrange(spec *manifest.Pod, known map[string]member) {
	p.spec = spec
	p.budget.limit, p.budget.window = spec.MaxRestarts, spec.WithinSeconds
	p.apps, p.groups, p.prelude = nil, nil, nil
	p.members = make(map[string]member, len(spec.Apps)+len(spec.Groups))
	wasReady := p.unready == 0
	p.unready = 0
	for _, appSpec := range spec.Apps {
		a, exists := known[appSpec.Name].(*app)
		if !exists {
			a = newApp(p, p.nextNumber, appSpec)
			p.nextNumber++
		}
		a.spec, a.links = appSpec, links{}
		a.backoff.settings = cmp.Or(appSpec.Backoff, spec.Backoff)
		p.apps, p.members[a.name()], p.numbered[a.id.App] = append(p.apps, a), a, a
		if a.decidesReadiness() && !a.run.ready {
			p.unready++
		}
	}
	if wasReady != (p.unready == 0) {
		p.readyChangedAt = p.now
	}
	p.arrangeGroups(known)
	p.link(spec.Order())
	if spec.Rules().PostStartBlocksNextApp {
		p.linkPostStarts()
	}
	if p.mode != unbegun {
		p.setDeadline()
	}
}

func (p *Pod) arrangeGroups(known map[string]member) {
	parents := p.spec.Parents()
	for _, spec := range p.spec.Groups {
		g, exists := known[spec.Name].(*group)
		if !exists || g.removed {
			g = newGroup(p, spec)
		}
		g.spec, g.backoff.settings = spec, spec.Backoff
		g.budget.limit, g.budget.window = spec.MaxRestarts, spec.WithinSeconds
		p.groups, p.members[spec.Name] = append(p.groups, g), g
	}
	for name, m := range known {
		if g, isGroup := m.(*group); isGroup && p.members[name] != m {
			g.removed = true
		}
		if s := m.place(); p.members[name] != m || parents[name] == nil || p.members[parents[name].Name] != member(s.parent) {
			*s = membership{}
		}
	}
	for _, g := range p.groups {
		// The group goes on with the first member that it had yet to reach.
		reached := g.next
		g.members, g.next = nil, len(g.spec.Members)
		for i, name := range g.spec.Members {
			s := p.members[name].place()
			if s.parent == g && s.position >= reached {
				g.next = min(g.next, i)
			}
			s.parent, s.position = g, i
			g.members = append(g.members, p.members[name])
		}
	}
}

// link records which apps each app starts after, and so stops before.
func (p *Pod) link(order manifest.Order) {
	for _, i := range order.Prelude {
		p.prelude = append(p.prelude, p.apps[i])
	}
	p.gated = make([][]*app, len(p.prelude)+1)
	for i, a := range p.apps {
		a.gate = order.Gate[i]
		p.gated[a.gate] = append(p.gated[a.gate], a)
		for _, j := range order.After[i] {
			a.after = append(a.after, p.apps[j])
			p.apps[j].dependants = append(p.apps[j].dependants, a)
		}
		for _, j := range order.Follows[i] {
			a.follows = append(a.follows, p.apps[j])
			p.apps[j].followers++
		}
	}
}

// renew gives an app that is down the budget, back-off and probes of its settings.
func (a *app) renew() {
	a.endSchedule()
	a.budget = budget{limit: a.spec.MaxRestarts, window: a.spec.WithinSeconds}
	a.backoff = backoff{settings: cmp.Or(a.spec.Backoff, a.pod.spec.Backoff)}
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		a.probes[kind].attach(a, kind)
	}
}
