package application

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/controller"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// assignPublications gives each value of -p to the member that it is for.
func (p *Plan) assignPublications() {
	for _, given := range p.request.Publish {
		candidates := p.members()
		if given.Name != "" || len(candidates) > 1 {
			candidates = slices.DeleteFunc(candidates, func(m *member) bool { return !m.answersTo(given) })
		}
		written := fmt.Sprintf("%d:%d", given.Port.HostPort, given.Port.ContainerPort)
		switch {
		case len(candidates) == 1:
			candidates[0].change.publish(given.Port)
		case len(candidates) == 0 && given.Name != "":
			p.refuse(fmt.Errorf("--publish: the files have no pod or workload named %s", given.Name))
		case len(candidates) == 0:
			p.refuse(fmt.Errorf("--publish: no pod or workload declares port %d; name one, as in `-p NAME=%s`",
				given.Port.ContainerPort, written))
		default:
			var names []string
			for _, m := range candidates {
				names = append(names, m.String())
			}
			p.refuse(fmt.Errorf("--publish: %s could be for any of %s; name one, as in `-p %s=%s`",
				written, strings.Join(names, ", "), candidates[0].identity().Key(), written))
		}
	}
}

// answersTo reports whether the member has the name that a value of -p gives, or without one its port.
func (m *member) answersTo(given Publication) bool {
	if given.Name != "" {
		return given.Name == m.entry.Name || given.Name == m.entry.Name+"."+m.namespace
	}
	pod, number := m.change.pod(), given.Port.ContainerPort
	declares := func(app *manifest.App) bool {
		return slices.ContainsFunc(app.Ports, func(port manifest.Port) bool { return port.ContainerPort == number })
	}
	isTarget := func(port manifest.Published) bool { return port.In(pod) == number }
	return slices.ContainsFunc(pod.Apps, declares) ||
		pod.Workload() != nil && slices.ContainsFunc(pod.Workload().Ports, isTarget)
}

func asPublished(ports []manifest.Port) (published []manifest.Published) {
	for _, port := range ports {
		published = append(published, manifest.Published{
			HostIP:   port.HostIP,
			HostPort: port.HostPort,
			Protocol: port.Protocol,
			Target:   manifest.PortRef(strconv.Itoa(port.ContainerPort)),
		})
	}
	return published
}

func overlapsAny(port manifest.Published, others []manifest.Published) bool {
	return slices.ContainsFunc(others, func(other manifest.Published) bool { return controller.PortsOverlap(port, other) })
}

// heldPorts returns the host ports that the pod or workload of that name has now.
func heldPorts(root string, id manifest.Identity) []manifest.Published {
	if w := findWorkload(root, id); w != nil {
		return w.HostPorts()
	}
	return findPod(root, id).HostPorts()
}

// wantedPorts returns the host ports that the member cannot do without.
func (m *member) wantedPorts() []manifest.Published {
	var ports []manifest.Published
	switch pod := m.change.pod(); {
	case m.effect != nil:
		ports = m.effect.ports
	case pod.Workload() != nil:
		// It is refused already, and this may give a further reason.
		ports = pod.Workload().Ports
	default:
		own, _ := pods.PublishedPorts(pod, nil)
		ports = asPublished(own)
	}
	return slices.DeleteFunc(slices.Clone(ports), func(port manifest.Published) bool { return port.Optional })
}

// checkPorts refuses a host port that two members want, or that anything holds which the plan does not replace.
func (p *Plan) checkPorts() {
	root := p.request.root()
	var replaceable []manifest.Published
	for _, id := range p.identities() {
		replaceable = append(replaceable, heldPorts(root, id)...)
	}
	var earlier []*member
	for _, n := range p.namespaces {
		for _, m := range n.members {
			for _, port := range m.wantedPorts() {
				rival := slices.IndexFunc(earlier, func(other *member) bool {
					return m.clashes(port, other.namespace, other.wantedPorts())
				})
				var err error
				if rival >= 0 {
					err = fmt.Errorf("host port %s is also wanted by %s", port.Address(), earlier[rival])
				} else if !overlapsAny(port, replaceable) {
					err = m.checkFree(root, port)
				}
				if err != nil {
					p.blameAt(m, n.placeOf(m, port), err)
				}
			}
			earlier = append(earlier, m)
		}
	}
}

// identities lists the pods and workloads that the plan changes or removes.
func (p *Plan) identities() (ids []manifest.Identity) {
	for _, n := range p.namespaces {
		for _, m := range n.members {
			ids = append(ids, m.identity())
		}
		for _, e := range n.pruned {
			if p.findPruned(n.Namespace, e) != nil {
				ids = append(ids, manifest.Identity{Namespace: n.Namespace, Name: e.Name})
			}
		}
	}
	return ids
}

// clashes reports whether the member's port is in the way of those of another in that namespace. The workloads that
// one Service selects share its ports.
func (m *member) clashes(port manifest.Published, namespace string, others []manifest.Published) bool {
	return slices.ContainsFunc(others, func(other manifest.Published) bool {
		isShared := port.Service != "" && port.Service == other.Service && m.namespace == namespace
		return controller.PortsOverlap(port, other) && !isShared
	})
}

// checkFree binds a port for a moment, or says who has it.
func (m *member) checkFree(root string, port manifest.Published) error {
	fd, err := pods.BindPort(root, port)
	if err == nil {
		return unix.Close(fd)
	}
	if errors.Is(err, unix.EADDRINUSE) {
		all, _ := controller.List(root)
		for _, w := range all {
			if overlapsAny(port, w.HostPorts()) {
				holder := Result{Kind: w.Manifest().Kind, Name: w.Identity().Name, Namespace: w.Identity().Namespace}
				if !m.clashes(port, holder.Namespace, w.HostPorts()) {
					return nil
				}
				return fmt.Errorf("host port %s is in use by %s", port.Address(), holder)
			}
		}
	}
	return err
}

// placeOf returns where a member's host port is written: in its pod, or in a Service.
func (n *namespacePlan) placeOf(m *member, port manifest.Published) document.Place {
	number := strconv.Itoa(port.HostPort)
	for _, app := range m.change.pod().Apps {
		for _, item := range app.At().Field("ports").Items() {
			if item.Field("hostPort").Text() == number {
				return item.Field("hostPort")
			}
		}
	}
	// A Compose service has its own.
	for _, item := range m.change.at().Field("ports").Items() {
		if item.Field("published").Text() == number {
			return item
		}
	}
	for _, item := range n.placeOfObject("Service", port.Service).Field("spec").Field("ports").Items() {
		for _, key := range []string{"nodePort", "port"} {
			if item.Field(key).Text() == number {
				return item.Field(key)
			}
		}
	}
	return m.change.at()
}
