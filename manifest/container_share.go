package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"podinit/internal/document"
)

// A division gives each app and group of a whole Pod's annotation to one
// container. A runtime sees one container at a time, so every name that is
// neither an extra app nor a group is taken for a container's.
type division struct {
	*containerReader
	groups     map[string]*Group
	containers map[string]bool
	// owners maps apps and groups to their containers. One that has none is missing.
	owners map[string]string
}

// takeShare cuts the pod down to this container's part, and names what is lost.
// It returns the container's own app, or nil if nothing concerns the container.
func (r *containerReader) takeShare() *App {
	p, d := r.pod, r.divide()
	// A name that no container could have would else pass for another's.
	(&validator{Findings: r.Findings, pod: p}).checkNames()
	r.Name = d.ownName()
	listed := slices.Contains(p.names(false), r.Name)
	if listed {
		d.containers[r.Name] = true
	}
	named := d.containers[r.Name]
	if !named {
		d.warnOfNearName()
	}
	d.dissolveSpanningGroups()
	d.assignOwners()
	podWide := func(e document.Entry) bool { return e.Key != "apps" && e.Key != "groups" && e.Key != "version" }
	if !named && len(r.Warnings) == 0 && !slices.ContainsFunc(p.at.Node.Entries, podWide) {
		return nil
	}
	own := r.app(r.Name)
	d.owners[r.Name] = r.Name
	p.Apps = slices.DeleteFunc(p.Apps, func(a *App) bool { return a.Name != "" && d.owners[a.Name] != r.Name })
	p.Groups = slices.DeleteFunc(p.Groups, func(g *Group) bool { return g.Name != "" && d.owners[g.Name] != r.Name })
	d.dropOrderAcross(own)
	if alone := named && len(d.containers) == 1; !alone {
		d.warnOfPodWideEffects()
	}
	if !listed && cmp.Or(p.RestartPolicy, p.ExecPolicy.restartPolicy()) == Always {
		own.RestartPolicy = OnFailure
		r.Warnf(
			p.at.Field("restartPolicy", "execPolicy"),
			"is not applied to a success of %s, which may be an init container; list it in `apps` if it is not",
			r.Name,
		)
	}
	return own
}

func (r *containerReader) divide() *division {
	d := &division{
		containerReader: r,
		groups:          map[string]*Group{},
		containers:      map[string]bool{},
		owners:          map[string]string{},
	}
	for _, group := range r.pod.Groups {
		d.groups[group.Name] = group
		for _, member := range group.Members {
			d.containers[member] = true
		}
	}
	for _, app := range r.pod.Apps {
		d.containers[app.Name] = true
		for _, name := range app.After {
			d.containers[name] = true
		}
	}
	for _, app := range r.pod.Apps {
		if isExtra(app) {
			delete(d.containers, app.Name)
		}
	}
	maps.DeleteFunc(d.containers, func(name string, _ bool) bool { return name == "" || d.groups[name] != nil })
	return d
}

// ownName is, of a prefixed name, the longest ending that the annotation mentions.
func (d *division) ownName() string {
	name := nameFromText(d.Name)
	for rest, more := name, d.Prefixed; more; _, rest, more = strings.Cut(rest, "-") {
		if d.containers[rest] {
			return rest
		}
	}
	return name
}

func (d *division) warnOfNearName() {
	near := document.Nearest(d.Name, d.pod.names(false))
	for _, app := range d.pod.Apps {
		if app.Name == near && d.containers[near] {
			d.Warnf(app.at.Field("name"), "%s is taken for another container; this one is %s", near, d.Name)
		}
	}
}

// reach returns the containers that links lead to from name, without passing
// through one, and the apps and groups on the way.
func (d *division) reach(name string, links map[string][]string) (containers, visited []string) {
	seen := map[string]bool{name: true}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		if owner := d.owners[queue[0]]; owner != "" {
			containers = append(containers, owner)
			continue
		}
		visited = append(visited, queue[0])
		for _, next := range links[queue[0]] {
			if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	slices.Sort(containers)
	return slices.Compact(containers), visited
}

// dissolveSpanningGroups removes each group over several containers. Its members stand alone.
func (d *division) dissolveSpanningGroups() {
	members, freed := map[string][]string{}, map[string]bool{}
	for name := range d.containers {
		d.owners[name] = name
	}
	for _, group := range d.pod.Groups {
		members[group.Name] = group.Members
	}
	d.pod.Groups = slices.DeleteFunc(d.pod.Groups, func(g *Group) bool {
		containers, _ := d.reach(g.Name, members)
		if len(containers) < 2 {
			return false
		}
		if slices.Contains(containers, d.Name) {
			d.Warnf(
				g.at,
				"group %s is not applied, since it spans the containers %s",
				g.Name,
				strings.Join(containers, ", "),
			)
		}
		for _, member := range g.Members {
			freed[member] = true
		}
		return true
	})
	for _, app := range d.pod.Apps {
		app.Significant = app.Significant && !freed[app.Name]
	}
	for _, group := range d.pod.Groups {
		if freed[group.Name] {
			group.Significant, group.RestartPolicy = false, ""
		}
	}
}

// assignOwners puts an extra app in the container that it shares a group with,
// else in the one that `after` ties it to, else in the only one named.
func (d *division) assignOwners() {
	links := map[string][]string{}
	link := func(name string, others []string) {
		links[name] = append(links[name], others...)
		for _, other := range others {
			links[other] = append(links[other], name)
		}
	}
	assign := func(fallback []string) {
		judged := map[string]bool{}
		for _, name := range d.pod.names(true) {
			if judged[name] {
				continue
			}
			containers, visited := d.reach(name, links)
			if len(containers) == 0 {
				containers = fallback
			}
			for _, member := range visited {
				judged[member] = true
				if len(containers) == 1 {
					d.owners[member] = containers[0]
				}
			}
		}
	}
	for _, group := range d.pod.Groups {
		link(group.Name, group.Members)
	}
	assign(nil)
	for _, app := range d.pod.Apps {
		link(app.Name, app.After)
	}
	assign(slices.Collect(maps.Keys(d.containers)))
	for _, app := range d.pod.Apps {
		if d.owners[app.Name] == "" && app.Name != "" {
			d.Warnf(
				app.at,
				"app %s is not applied, since it belongs to no single container; put it in a group with one, or name just one in `after`",
				app.Name,
			)
		}
	}
}

// dropOrderAcross leaves the order of containers to whatever runs the Pod.
func (d *division) dropOrderAcross(own *App) {
	for _, app := range d.pod.Apps {
		elsewhere := func(name string) bool { return name != "" && d.owners[name] != d.Name && d.groups[name] == nil }
		app.at.Field("after").RemoveItems(func(item document.Place) bool {
			if elsewhere(item.Text()) {
				d.Warnf(
					item,
					"is not applied: %s does not wait for %s, which is not in this container",
					app.Name,
					item.Text(),
				)
			}
			return elsewhere(item.Text())
		})
		app.After = slices.DeleteFunc(app.After, elsewhere)
	}
	if own.Role != Init && own.Role != Sidecar {
		return
	}
	d.Warnf(
		own.at.Field("role"),
		"is not applied to the order of containers; put %s in the Pod's `initContainers`",
		own.Name,
	)
	if own.RestartPolicy == "" && own.ExecPolicy == "" && own.OnExit == "" && own.OnFailure == "" {
		d.pod.RestartPolicy = cmp.Or(d.pod.RestartPolicy, d.pod.ExecPolicy.restartPolicy())
		own.RestartPolicy = d.pod.inheritedRestartPolicy(own, false)
	}
	own.Role = Main
}

func (d *division) warnOfPodWideEffects() {
	p := d.pod
	warn := func(at document.Place, spans bool) {
		if spans {
			d.Warnf(at, "is not applied across containers, only within %s", d.Name)
		}
	}
	warn(p.at.Field("exitPolicy"), p.ExitPolicy != "" && p.ExitPolicy != UntilAll)
	warn(maxRestartsPlace(p.at), p.MaxRestarts != nil)
	warn(p.at.Field("activeDeadlineSeconds"), p.ActiveDeadlineSeconds != nil)
	for _, app := range p.Apps {
		warn(app.at.Field("onExit"), app.OnExit == StopPod || app.OnExit == RestartAll)
		warn(app.at.Field("onFailure"), app.OnFailure == StopPod || app.OnFailure == RestartAll)
		for i, rule := range app.RestartPolicyRules {
			warn(app.at.Field("restartPolicyRules").Index(i).Field("action"), rule.Action.Reaction() == RestartAll)
		}
	}
}
