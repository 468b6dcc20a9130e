package policy

import (
	"slices"

	"podinit/manifest"
)

// A ChangeKind says what a new manifest means for one app.
type ChangeKind string

// The kinds. An app that is Restarted has the same settings as before.
const (
	Added     ChangeKind = "added"
	Removed   ChangeKind = "removed"
	Changed   ChangeKind = "changed"
	Restarted ChangeKind = "restarted"
)

// An AppChange is one app's part in a change of its pod.
type AppChange struct {
	App  string     `json:"app"`
	Kind ChangeKind `json:"kind"`
	// Reason names the field that has changed, or what demands the restart.
	Reason string `json:"reason,omitempty"`
}

// PlanChange lists the apps that a change of manifest touches: those that are removed, and then
// the others in the new manifest's order. changed gives the reason for each app that differs.
//
// A group treats a changed member as one that has failed, so its strategy may restart others. A
// member that comes or goes leaves them alone, as in OTP. An init app that is new or runs again
// restarts all that waits for it. Otherwise `after` only orders the stops and the starts.
func PlanChange(from, to *manifest.Pod, changed map[string]string) []AppChange {
	plan := changePlanner{
		to:      to,
		order:   to.Order(),
		parents: to.Parents(),
		touched: map[string]AppChange{},
	}
	formerParents := from.Parents()
	for _, a := range to.Apps {
		reason, differs := changed[a.Name]
		switch {
		case !hasApp(from, a.Name):
			plan.touch(AppChange{App: a.Name, Kind: Added})
		case differs:
			plan.touch(AppChange{App: a.Name, Kind: Changed, Reason: reason})
		case !slices.Equal(groupsAbove(formerParents, a.Name), groupsAbove(plan.parents, a.Name)):
			plan.touch(AppChange{App: a.Name, Kind: Changed, Reason: "its group"})
		}
	}
	for i := 0; i < len(plan.queue); i++ {
		plan.followGroup(plan.queue[i])
		plan.followInit(plan.queue[i])
	}

	var changes []AppChange
	for _, a := range from.Apps {
		if !hasApp(to, a.Name) {
			changes = append(changes, AppChange{App: a.Name, Kind: Removed})
		}
	}
	for _, a := range to.Apps {
		if change, touched := plan.touched[a.Name]; touched {
			changes = append(changes, change)
		}
	}
	return changes
}

func hasApp(pod *manifest.Pod, name string) bool {
	return slices.ContainsFunc(pod.Apps, func(a *manifest.App) bool { return a.Name == name })
}

func groupsAbove(parents map[string]*manifest.Group, name string) (names []string) {
	for g := parents[name]; g != nil; g = parents[g.Name] {
		names = append(names, g.Name)
	}
	return names
}

// A changePlanner follows what each touched app demands of the others.
type changePlanner struct {
	to      *manifest.Pod
	order   manifest.Order
	parents map[string]*manifest.Group
	touched map[string]AppChange
	queue   []AppChange
}

func (c *changePlanner) touch(change AppChange) {
	if _, known := c.touched[change.App]; !known {
		c.touched[change.App] = change
		c.queue = append(c.queue, change)
	}
}

// restart touches an app, or every app of a group.
func (c *changePlanner) restart(name, reason string) {
	i := slices.IndexFunc(c.to.Groups, func(g *manifest.Group) bool { return g.Name == name })
	if i < 0 {
		c.touch(AppChange{App: name, Kind: Restarted, Reason: reason})
		return
	}
	for _, inner := range c.to.Groups[i].Members {
		c.restart(inner, reason)
	}
}

func (c *changePlanner) followGroup(change AppChange) {
	g := c.parents[change.App]
	if g == nil || change.Kind == Added || g.Strategy == manifest.OneForOne {
		return
	}
	siblings := g.Members
	if g.Strategy == manifest.RestForOne {
		siblings = siblings[slices.Index(siblings, change.App):]
	}
	for _, sibling := range siblings {
		c.restart(sibling, "group "+g.Name+" is "+string(g.Strategy)+", and "+change.App+" restarts")
	}
}

func (c *changePlanner) followInit(change AppChange) {
	place := slices.IndexFunc(c.order.Prelude, func(i int) bool {
		return c.to.Apps[i].Name == change.App && c.to.Apps[i].Role == manifest.Init
	})
	if place < 0 {
		return
	}
	for i, gate := range c.order.Gate {
		if gate > place {
			c.restart(c.to.Apps[i].Name, "it starts after init app "+change.App)
		}
	}
}
