package manifest

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
)

// AppNames lists the names of the pod's apps.
func (p *Pod) AppNames() []string {
	var names []string
	for _, app := range p.Apps {
		names = append(names, app.Name)
	}
	return names
}

// MemberNames lists the names of the pod's apps and then those of its groups.
func (p *Pod) MemberNames() []string {
	names := p.AppNames()
	for _, group := range p.Groups {
		names = append(names, group.Name)
	}
	return names
}

// namesAreSound reports whether every name was read, so that an unknown one is wrong where it is used.
func (v *validator) namesAreSound() bool { return !v.namesMissing && !v.Full() }

// checkGroups demands that the groups form trees whose leaves are main apps.
func (v *validator) checkGroups() {
	roles, groupIndex := map[string]Role{}, map[string]int{}
	for _, app := range v.pod.Apps {
		roles[app.Name] = app.Role
	}
	for i, group := range v.pod.Groups {
		groupIndex[group.Name] = i
	}
	v.membersMissing, v.treeMisshapen = v.namesMissing, v.namesMissing || v.namesRepeated
	owners := map[string]*Group{}
	nested := make([][]int, len(v.pod.Groups))
	for i, group := range v.pod.Groups {
		if len(group.Members) == 0 {
			v.Errorf(group.at.Field("members"), "a group needs at least one member")
		}
		for j, member := range group.Members {
			at := group.at.Field("members").Index(j)
			child, isGroup := groupIndex[member]
			v.membersMissing = v.membersMissing || (!isGroup && roles[member] == "")
			v.treeMisshapen = v.treeMisshapen || owners[member] != nil || roles[member] == Init ||
				roles[member] == Sidecar
			switch {
			case member == "" && (at.Node.Kind == document.Map || v.Silenced(at)):
			case owners[member] != nil && at.Node.Kind == document.Map && v.namesRepeated:
			case owners[member] == group:
				v.Errorf(at, "%q is listed twice", member)
			case owners[member] != nil:
				v.Errorf(at, "%q is already a member of group %q; it can have one supervisor", member,
					owners[member].Name)
			case isGroup && roles[member] == "":
				nested[i] = append(nested[i], child)
			case roles[member] == "" && v.namesAreSound():
				v.Errorf(at, "there is no app or group %q%s", member, document.DidYouMean(member, v.pod.MemberNames()))
			case roles[member] == Init || roles[member] == Sidecar:
				v.Errorf(at, "%q has `role: %s`; only main apps can be members", member, roles[member])
			}
			owners[member] = cmp.Or(owners[member], group)
		}
	}
	for _, cycle := range findCycles(nested) {
		v.Errorf(v.pod.Groups[cycle[0]].at.Field("members"), "groups contain each other: %s",
			drawCycle(cycle, func(i int) string { return v.pod.Groups[i].Name }))
	}
	for _, group := range v.pod.Groups {
		v.checkBudget(group.at, group.MaxRestarts, group.WithinSeconds)
		if owners[group.Name] == nil && group.RestartPolicy != "" && !v.membersMissing {
			v.Errorf(group.at.Field("restartPolicy"),
				"applies only to a group inside another group, since nothing restarts a root; remove it")
		}
	}
}

func drawCycle(cycle []int, name func(int) string) string {
	var names []string
	for _, i := range append(cycle, cycle[0]) {
		names = append(names, name(i))
	}
	return strings.Join(names, " -> ")
}

func (v *validator) checkSignificant(owner document.Place, significant, permanent bool, parent *Group) {
	switch at := owner.Field("significant"); {
	case !significant, parent == nil && v.membersMissing:
	case parent == nil:
		v.Errorf(at,
			"applies only to a member of a group; to end the pod when an app ends, give the app `onExit: stopPod`")
	case permanent && !v.Doubtful(owner, "restartPolicy", "execPolicy", "onExit") &&
		!v.Doubtful(v.pod.at, "restartPolicy", "execPolicy"):
		v.Errorf(at, "a permanent member never ends for good; set `restartPolicy` to transient or temporary")
	case parent.AutoShutdown == NeverShutDown && !v.Doubtful(parent.at, "autoShutdown", "auto_shutdown"):
		v.Errorf(at, "needs `autoShutdown: any_significant` or `all_significant` on group %q", parent.Name)
	}
}

// checkOrder demands that `after` name apps, and that no app wait for itself.
func (v *validator) checkOrder() {
	apps := v.pod.Apps
	order := v.pod.declaredOrder()
	v.checkDependencyNames()
	edges := order.Follows
	if v.treeMisshapen {
		edges = order.After
	}
	for _, cycle := range findCycles(edges) {
		byAfter := func(step int) bool {
			return slices.Contains(order.After[cycle[step]], cycle[(step+1)%len(cycle)])
		}
		first, note := -1, ""
		for step := range cycle {
			if !byAfter(step) {
				note = " (members of a group, and init apps and sidecars, start in the order written)"
			} else if first < 0 {
				first = step
			}
		}
		// With a duplicate name, an app may only seem to wait for itself.
		if first >= 0 && (len(cycle) > 1 || !v.namesRepeated) {
			cycle = slices.Concat(cycle[first:], cycle[:first])
			v.Errorf(apps[cycle[0]].at.Field("after"), "apps wait for each other in a cycle: %s%s",
				drawCycle(cycle, func(i int) string { return apps[i].Name }), note)
		}
	}
}

func (v *validator) checkDependencyNames() {
	isApp := map[string]bool{}
	for _, group := range v.pod.Groups {
		isApp[group.Name] = false
	}
	for _, app := range v.pod.Apps {
		isApp[app.Name] = true
	}
	for _, app := range v.pod.Apps {
		for i, name := range app.After {
			switch found, known := isApp[name]; {
			case found:
			case known:
				v.Errorf(app.at.Field("after").Index(i), "%q is a group; name the apps in it that must be ready", name)
			case v.namesAreSound():
				v.Errorf(app.at.Field("after").Index(i), "there is no app %q%s", name,
					document.DidYouMean(name, v.pod.AppNames()))
			}
		}
	}
}
