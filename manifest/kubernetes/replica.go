package kubernetes

import (
	"cmp"
	"maps"
	"slices"

	"podinit/internal/document"
	"podinit/manifest"
)

// A Replica is what a controller adds to a template.
type Replica struct {
	UID, Hostname       string
	Subdomain           string
	Namespace           document.Place
	Labels, Annotations map[string]string
	Env                 manifest.Env
}

func (r *Replica) shape(p *manifest.Pod) {
	p.UID = cmp.Or(r.UID, p.UID)
	p.Subdomain = cmp.Or(r.Subdomain, p.Subdomain)
	p.Labels = merged(p.Labels, r.Labels)
	p.Annotations = merged(p.Annotations, r.Annotations)
	if !p.HostNetwork {
		p.Hostname = cmp.Or(r.Hostname, p.Hostname)
	}
	for _, app := range p.Apps {
		for _, variable := range r.Env {
			if !slices.ContainsFunc(app.Env, func(own manifest.EnvVar) bool { return own.Name == variable.Name }) {
				app.Env = append(app.Env, variable)
			}
		}
	}
}

func merged(base, extra map[string]string) map[string]string {
	if base == nil {
		return extra
	}
	maps.Copy(base, extra)
	return base
}
