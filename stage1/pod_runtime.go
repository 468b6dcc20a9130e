package stage1

import (
	"slices"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/oci/unisolated"
	"podinit/reaper"
)

// A podRuntime holds the runtimes of the apps of one manifest.
type podRuntime interface {
	// app returns that of the app with that index. An app that a change keeps has an equal one before and after.
	app(index int) appRuntime
	// revise prepares for a new manifest, of which the renewed apps are new or differ. It touches no app.
	revise(spec *manifest.Pod, change *link.Change, renewed []string) (podRuntime, error)
	// adopt says that its manifest has come into force.
	adopt()
	// collect frees what neither this runtime nor the others need.
	collect(others []podRuntime)
}

// A containedPod has namespaces and a cgroup.
type containedPod struct {
	*oci.Pod
	children *reaper.Reaper
}

func (p containedPod) app(index int) appRuntime { return containedApp{p.App(index), p.children} }

func (p containedPod) revise(spec *manifest.Pod, change *link.Change, renewed []string) (podRuntime, error) {
	next, err := p.Revise(spec, oci.Revision{Host: change.Host, Apps: renewed, Volumes: change.Volumes})
	return containedPod{next, p.children}, err
}

func (p containedPod) adopt() { p.Adopt() }

func (p containedPod) collect(others []podRuntime) {
	var pods []*oci.Pod
	for _, other := range others {
		if contained, is := other.(containedPod); is {
			pods = append(pods, contained.Pod)
		}
	}
	p.Collect(pods...)
}

// An unisolatedPod has plain process trees.
type unisolatedPod struct {
	pod  *unisolated.Pod
	spec *manifest.Pod
	apps []*unisolated.App
	// made holds the apps of every manifest that have yet to be closed.
	made map[*unisolated.App]bool
}

func newUnisolatedPod(pod *unisolated.Pod, spec *manifest.Pod) *unisolatedPod {
	p := &unisolatedPod{pod: pod, spec: spec, made: map[*unisolated.App]bool{}}
	for _, app := range spec.Apps {
		p.add(pod.NewApp(spec, app))
	}
	return p
}

func (p *unisolatedPod) add(app *unisolated.App) {
	p.apps, p.made[app] = append(p.apps, app), true
}

func (p *unisolatedPod) app(index int) appRuntime { return unisolatedApp{p.apps[index]} }

func (p *unisolatedPod) revise(spec *manifest.Pod, _ *link.Change, renewed []string) (podRuntime, error) {
	if err := unisolated.Check(spec); err != nil {
		return nil, err
	}
	next := &unisolatedPod{pod: p.pod, spec: spec, made: p.made}
	for _, app := range spec.Apps {
		former := slices.IndexFunc(p.spec.Apps, func(a *manifest.App) bool { return a.Name == app.Name })
		if former >= 0 && !slices.Contains(renewed, app.Name) {
			next.add(p.apps[former])
			continue
		}
		made := p.pod.NewApp(spec, app)
		if former >= 0 {
			made.Direct = p.apps[former].Direct
		}
		next.add(made)
	}
	return next, nil
}

func (*unisolatedPod) adopt() {}

func (p *unisolatedPod) collect(others []podRuntime) {
	for app := range p.made {
		has := func(other podRuntime) bool {
			pod, is := other.(*unisolatedPod)
			return is && slices.Contains(pod.apps, app)
		}
		if !has(p) && !slices.ContainsFunc(others, has) {
			delete(p.made, app)
			app.Close()
		}
	}
}
