package container

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// A division gives each app and group of a whole Pod's annotation to one
// container. A runtime sees one container at a time, so every name that is
// neither an extra app nor a group is taken for a container's.
type division struct {
	*reader
	groups     map[string]*manifest.Group
	containers map[string]bool
	// owners maps apps and groups to their containers. One that has none is missing.
	owners map[string]string
}

// takeShare cuts the pod down to this container's part, and names what is lost.
// It returns the container's own app, or nil if nothing concerns the container.
func (r *reader) takeShare() *manifest.App {
	p, d := r.pod, r.divide()
	// A name that no container could have would else pass for another's.
	p.CheckNames(r.Findings)
	r.Name = d.ownName()
	listed := slices.Contains(p.AppNames(), r.Name)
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
	if !named && len(r.Warnings) == 0 && !slices.ContainsFunc(p.At().Node.Entries, podWide) {
		return nil
	}
	own := r.app(r.Name)
	d.owners[r.Name] = r.Name
	p.Apps = slices.DeleteFunc(p.Apps, func(a *manifest.App) bool { return a.Name != "" && d.owners[a.Name] != r.Name })
	p.Groups = slices.DeleteFunc(p.Groups,
		func(g *manifest.Group) bool { return g.Name != "" && d.owners[g.Name] != r.Name })
	d.dropOrderAcross(own)
	if alone := named && len(d.containers) == 1; !alone {
		d.warnOfPodWideEffects()
	}
	if !listed && cmp.Or(p.RestartPolicy, p.ExecPolicy.RestartPolicy()) == manifest.Always {
		own.RestartPolicy = manifest.OnFailure
		r.Warnf(p.At().FirstOf("restartPolicy", "execPolicy"),
			"is not applied to a success of %s, which may be an init container; list it in `apps` if it is not", r.Name)
	}
	return own
}

// divide works out which of the annotation's names are those of containers.
func (r *reader) divide() *division {
	d := &division{
		reader:     r,
		groups:     map[string]*manifest.Group{},
		containers: map[string]bool{},
		owners:     map[string]string{},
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
	name := manifest.NameFromText(d.Name)
	for rest, more := name, d.Prefixed; more; _, rest, more = strings.Cut(rest, "-") {
		if d.containers[rest] {
			return rest
		}
	}
	return name
}

func (d *division) warnOfNearName() {
	near := document.Nearest(d.Name, d.pod.AppNames())
	for _, app := range d.pod.Apps {
		if app.Name == near && d.containers[near] {
			d.Warnf(app.At().Field("name"), "%s is taken for another container; this one is %s", near, d.Name)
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
	d.pod.Groups = slices.DeleteFunc(d.pod.Groups, func(g *manifest.Group) bool {
		containers, _ := d.reach(g.Name, members)
		if len(containers) < 2 {
			return false
		}
		if slices.Contains(containers, d.Name) {
			d.Warnf(g.At(), "group %s is not applied, since it spans the containers %s", g.Name,
				strings.Join(containers, ", "))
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
		for _, name := range d.pod.MemberNames() {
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
			d.Warnf(app.At(), "app %s is not applied, since it belongs to no single container; "+
				"put it in a group with one, or name just one in `after`", app.Name)
		}
	}
}

// dropOrderAcross leaves the order of containers to whatever runs the Pod.
func (d *division) dropOrderAcross(own *manifest.App) {
	for _, app := range d.pod.Apps {
		elsewhere := func(name string) bool { return name != "" && d.owners[name] != d.Name && d.groups[name] == nil }
		app.At().Field("after").RemoveItems(func(item document.Place) bool {
			if elsewhere(item.Text()) {
				d.Warnf(item, "is not applied: %s does not wait for %s, which is not in this container", app.Name,
					item.Text())
			}
			return elsewhere(item.Text())
		})
		app.After = slices.DeleteFunc(app.After, elsewhere)
	}
	if own.Role != manifest.Init && own.Role != manifest.Sidecar {
		return
	}
	d.Warnf(own.At().Field("role"), "is not applied to the order of containers; put %s in the Pod's `initContainers`",
		own.Name)
	if own.RestartPolicy == "" && own.ExecPolicy == "" && own.OnExit == "" && own.OnFailure == "" {
		d.pod.RestartPolicy = cmp.Or(d.pod.RestartPolicy, d.pod.ExecPolicy.RestartPolicy())
		own.RestartPolicy = d.pod.InheritedRestartPolicy(own, false)
	}
	own.Role = manifest.Main
}

func (d *division) warnOfPodWideEffects() {
	p := d.pod
	warn := func(at document.Place, spans bool) {
		if spans {
			d.Warnf(at, "is not applied across containers, only within %s", d.Name)
		}
	}
	warn(p.At().Field("exitPolicy"), p.ExitPolicy != "" && p.ExitPolicy != manifest.UntilAll)
	warn(manifest.MaxRestartsPlace(p.At()), p.MaxRestarts != nil)
	warn(p.At().Field("activeDeadlineSeconds"), p.ActiveDeadlineSeconds != nil)
	for _, app := range p.Apps {
		warn(app.At().Field("onExit"), app.OnExit == manifest.StopPod || app.OnExit == manifest.RestartAll)
		warn(app.At().Field("onFailure"), app.OnFailure == manifest.StopPod || app.OnFailure == manifest.RestartAll)
		for i, rule := range app.RestartPolicyRules {
			warn(app.At().Field("restartPolicyRules").Index(i).Field("action"),
				rule.Action.Reaction() == manifest.RestartAll)
		}
	}
}
