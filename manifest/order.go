package manifest

import (
	"slices"

	"podinit/internal/document"
)

// Order is the order in which a pod's apps start, by index into Pod.Apps.
// They stop in the reverse.
type Order struct {
	// Prelude lists the init apps and sidecars, which start one by one.
	Prelude []int
	// Gate is, for each app, how many of the prelude must be through before it
	// starts: all of it for a main app, unless one of them needs the app.
	Gate []int
	// After is each app's `after`.
	After [][]int
	// Follows is, for each app, those that start directly ahead of it: by
	// `after`, by its place in a group, and by its gate.
	Follows [][]int
}

// Parents maps the name of each member to its group.
func (p *Pod) Parents() map[string]*Group {
	parents := map[string]*Group{}
	for _, group := range p.Groups {
		for _, member := range group.Members {
			parents[member] = group
		}
	}
	return parents
}

// Order works out the start order of a valid pod.
func (p *Pod) Order() Order {
	o := p.declaredOrder()
	o.Gate = slices.Repeat([]int{len(o.Prelude)}, len(p.Apps))
	var pullAhead func(app, gate int)
	pullAhead = func(app, gate int) {
		if o.Gate[app] <= gate {
			return
		}
		o.Gate[app] = gate
		for _, earlier := range o.Follows[app] {
			pullAhead(earlier, gate)
		}
	}
	for gate, app := range o.Prelude {
		pullAhead(app, gate)
	}
	for app, gate := range o.Gate {
		if gate > 0 && p.Apps[app].Role == Main {
			o.Follows[app] = append(o.Follows[app], o.Prelude[gate-1])
		}
	}
	return o
}

// declaredOrder leaves out the gates, so it is defined even with a cycle in it.
func (p *Pod) declaredOrder() Order {
	o := Order{After: make([][]int, len(p.Apps)), Follows: make([][]int, len(p.Apps))}
	index := make(map[string]int, len(p.Apps))
	for i, app := range p.Apps {
		index[app.Name] = i
	}
	for i, app := range p.Apps {
		for _, name := range app.After {
			if dependency, known := index[name]; known {
				o.After[i] = append(o.After[i], dependency)
			}
		}
		o.Follows[i] = slices.Clone(o.After[i])
		if app.Role != Main {
			o.Prelude = append(o.Prelude, i)
		}
	}
	for _, sequence := range append(p.treeSequences(index), o.Prelude) {
		for i := 1; i < len(sequence); i++ {
			o.Follows[sequence[i]] = append(o.Follows[sequence[i]], sequence[i-1])
		}
	}
	return o
}

// treeSequences lists the apps of each root group, depth first.
func (p *Pod) treeSequences(appIndex map[string]int) [][]int {
	unvisited := make(map[string]*Group, len(p.Groups))
	for _, group := range p.Groups {
		unvisited[group.Name] = group
	}
	var collect func(name string, apps []int) []int
	collect = func(name string, apps []int) []int {
		if group := unvisited[name]; group != nil {
			delete(unvisited, name)
			for _, member := range group.Members {
				apps = collect(member, apps)
			}
		} else if app, known := appIndex[name]; known {
			apps = append(apps, app)
		}
		return apps
	}
	var sequences [][]int
	parents := p.Parents()
	for _, group := range p.Groups {
		if parents[group.Name] == nil {
			sequences = append(sequences, collect(group.Name, nil))
		}
	}
	return sequences
}

// findCycles returns, for each edge that closes a cycle, the nodes around it.
func findCycles(edges [][]int) [][]int {
	const unseen, onPath, done = 0, 1, 2
	state := make([]uint8, len(edges))
	var path []int
	var cycles [][]int
	var visit func(from int)
	visit = func(from int) {
		state[from] = onPath
		path = append(path, from)
		for _, to := range edges[from] {
			if state[to] == unseen {
				visit(to)
			} else if state[to] == onPath && len(cycles) < document.MaxProblems {
				cycles = append(cycles, slices.Clone(path[slices.Index(path, to):]))
			}
		}
		path = path[:len(path)-1]
		state[from] = done
	}
	for from := range edges {
		if state[from] == unseen {
			visit(from)
		}
	}
	return cycles
}
