package manifest

import (
	"cmp"
	"path/filepath"
	"slices"

	"podinit/internal/document"
)

func (p *Pod) override(f *document.Findings, opts Options) {
	if opts.Name != "" {
		p.Name = opts.Name
	}
	CheckNamespace(f, p.at.Field("namespace"), p.Namespace, opts.Namespace)
	p.Namespace = cmp.Or(opts.Namespace, p.Namespace)
	if opts.ExitPolicy != "" {
		p.ExitPolicy = opts.ExitPolicy
	}
	if opts.HostNetwork != nil {
		if p.HostNetwork && !*opts.HostNetwork {
			f.Warnf(p.at.Field("hostNetwork"), "is overridden by --net")
		}
		p.HostNetwork = *opts.HostNetwork
	}
	p.MaxRestarts = cmp.Or(opts.MaxRestarts, p.MaxRestarts)
	p.TerminationGracePeriodSeconds = cmp.Or(opts.Grace, p.TerminationGracePeriodSeconds)
	p.settleGrace()
	p.ActiveDeadlineSeconds = cmp.Or(opts.Timeout, p.ActiveDeadlineSeconds)
	p.HoldOnFailure = p.HoldOnFailure || opts.Hold
	for _, app := range p.Apps {
		app.Env = app.Env.with(opts.Env)
	}
}

// with keeps a replaced variable's place in the order and puts new ones first,
// so that those that refer to either see the value, which is never expanded.
func (e Env) with(overrides Env) Env {
	added := 0
	for _, v := range overrides {
		v.Value = Literal(Verbatim(string(v.Value)))
		found := false
		for i := range e {
			if e[i].Name == v.Name {
				e[i], found = v, true
			}
		}
		if !found {
			e = slices.Insert(e, added, v)
			added++
		}
	}
	return e
}

func (p *Pod) resolvePaths(dir string) {
	resolve := func(path *string) {
		if filepath.IsAbs(*path) {
			*path = filepath.Clean(*path)
		} else if *path != "" {
			*path = filepath.Join(dir, *path)
		}
	}
	for _, volume := range p.Volumes {
		if volume.HostPath != nil {
			resolve(&volume.HostPath.Path)
		}
	}
	if profile := p.SecurityContext.SeccompProfile; profile != nil {
		resolve(&profile.LocalhostProfile)
	}
	for i := range p.EnvFile {
		resolve(&p.EnvFile[i].Path)
	}
	for _, app := range p.Apps {
		for i := range app.EnvFile {
			resolve(&app.EnvFile[i].Path)
		}
		resolve(&app.Rootfs)
		if profile := app.SecurityContext.SeccompProfile; profile != nil {
			resolve(&profile.LocalhostProfile)
		}
	}
}
