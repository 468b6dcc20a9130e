package workload

import (
	"slices"

	"podinit/manifest"
)

// A Standing is how a workload is doing, as those that depend on it see it.
type Standing struct {
	// Revision changes whenever a command changes or restarts the workload's pods.
	Revision string
	// Started and Healthy are about the pods of that revision. Completed is an end with success.
	Started, Healthy, Completed bool
	// Failing is set if it has failed, or has stalled on its way.
	Failing bool
	// Down is set if it has ended or is stopping, and so can get no further.
	Down bool
}

func (s Standing) meets(condition manifest.DependencyCondition) bool {
	switch condition {
	case manifest.DependencyHealthy:
		return s.Healthy
	case manifest.DependencyCompleted:
		return s.Completed
	default:
		return s.Started
	}
}

// A Gate holds a workload's new pods back until its dependencies are met. Once it has let a revision
// through it stays open for that, so a dependency that fails later stops no pod. Its JSON is stored.
type Gate struct {
	// Passed is the workload's own revision for which the gate is open.
	Passed string `json:"passed,omitempty"`
	// Seen has the Revision of each dependency, as of the last time that the gate was open.
	Seen map[string]string `json:"seen,omitempty"`
	// Resuming is set while a workload that was running comes back after its machine went down.
	Resuming bool `json:"resuming,omitempty"`
}

// An Unmet is a dependency whose condition does not hold.
type Unmet struct {
	manifest.Dependency
	// Hopeless is set if the other workload is missing, down or failing.
	Hopeless bool
}

// A Passage is a Gate's verdict.
type Passage struct {
	// Awaited are the dependencies that hold new pods back.
	Awaited []Unmet
	// Waived are those that the gate has just opened without.
	Waived []Unmet
	// RestartFor, if set, names a dependency that has changed, for which the workload is to be restarted.
	RestartFor string
}

// Close makes a workload that has no pod left wait for its dependencies again.
func (g *Gate) Close(resuming bool) {
	g.Resuming = resuming && (g.Passed != "" || g.Resuming)
	g.Passed = ""
}

// Step judges a revision of the workload. others has the dependencies that exist, by name.
func (g *Gate) Step(revision string, dependencies []manifest.Dependency, others map[string]Standing) Passage {
	if len(dependencies) == 0 {
		*g = Gate{}
		return Passage{}
	}
	if g.Passed == revision {
		passage := Passage{RestartFor: g.changed(dependencies, others)}
		g.see(dependencies, others)
		return passage
	}
	var passage Passage
	for _, d := range dependencies {
		other, exists := others[d.Name]
		_, wasSeen := g.Seen[d.Name]
		// What has completed may since have been collected.
		if other.meets(d.Condition) || !exists && wasSeen && d.Condition == manifest.DependencyCompleted {
			continue
		}
		isGone := !exists || other.Down
		unmet := Unmet{Dependency: d, Hopeless: isGone || other.Failing}
		// A workload that was running without the other comes back without it.
		if unmet.Hopeless && !d.Required || isGone && g.Resuming {
			passage.Waived = append(passage.Waived, unmet)
		} else {
			passage.Awaited = append(passage.Awaited, unmet)
		}
	}
	if len(passage.Awaited) > 0 {
		return Passage{Awaited: passage.Awaited}
	}
	g.Passed, g.Resuming = revision, false
	g.see(dependencies, others)
	return passage
}

// changed names the first dependency that asks for a restart, and has another revision than it had.
func (g *Gate) changed(dependencies []manifest.Dependency, others map[string]Standing) string {
	for _, d := range dependencies {
		other, exists := others[d.Name]
		seen, wasSeen := g.Seen[d.Name]
		if d.Restart && exists && wasSeen && seen != other.Revision {
			return d.Name
		}
	}
	return ""
}

func (g *Gate) see(dependencies []manifest.Dependency, others map[string]Standing) {
	seen := map[string]string{}
	for _, d := range dependencies {
		if other, exists := others[d.Name]; exists {
			seen[d.Name] = other.Revision
		} else if earlier, wasSeen := g.Seen[d.Name]; wasSeen {
			seen[d.Name] = earlier
		}
	}
	g.Seen = seen
}

// A Member is one of several workloads that stop together.
type Member struct {
	Name      string
	DependsOn []manifest.Dependency
	// HoldsData is set for a StatefulSet, and for a workload whose pods have a claim.
	HoldsData bool
}

// StopOrder returns, for each member, the indexes of those that must have ended before it is told to stop.
// Dependants stop first. Beyond that, those that hold data stop last, together with all that they depend on,
// since Kubernetes objects declare no order. Members that depend on each other stop at once.
func StopOrder(members []Member) (after [][]int) {
	needs := make([][]bool, len(members))
	isLast := make([]bool, len(members))
	for i, m := range members {
		needs[i] = make([]bool, len(members))
		markNeeded(members, i, needs[i])
		for j, needed := range needs[i] {
			isLast[j] = isLast[j] || needed && m.HoldsData
		}
	}
	after = make([][]int, len(members))
	for i := range members {
		for j := range members {
			if needs[j][i] && !needs[i][j] || isLast[i] && !isLast[j] {
				after[i] = append(after[i], j)
			}
		}
	}
	return after
}

// markNeeded marks a member, and all that it depends on, directly or not.
func markNeeded(members []Member, i int, needed []bool) {
	if i < 0 || needed[i] {
		return
	}
	needed[i] = true
	for _, d := range members[i].DependsOn {
		markNeeded(members, slices.IndexFunc(members, func(m Member) bool { return m.Name == d.Name }), needed)
	}
}
