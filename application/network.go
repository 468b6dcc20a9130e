package application

import (
	"bytes"

	"podinit/controller"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
)

// checkNetworking refuses each NetworkPolicy that this host cannot enforce, at its place.
func (p *Plan) checkNetworking(n *namespacePlan) {
	warn := p.request.Workload.Warn
	if controller.CheckNetworking(n.Networking, warn) == nil {
		return
	}
	others := n.Networking
	others.Policies = nil
	if err := controller.CheckNetworking(others, func(error) {}); err != nil {
		p.refuse(err)
		return
	}
	for _, policy := range n.Policies {
		err := controller.CheckNetworking(manifest.Networking{Policies: []*manifest.NetworkPolicy{policy}}, func(error) {})
		if err != nil {
			p.findings.Errorf(n.placeOfObject("NetworkPolicy", policy.Name), "%v", err)
		}
	}
}

// placeOfObject returns where an object of the files is written.
func (n *namespacePlan) placeOfObject(kind, name string) document.Place {
	for _, o := range n.Objects {
		if o.Kind == kind && o.Name == name {
			return kubernetes.PlaceOf(o)
		}
	}
	return document.Place{}
}

// updateNamespace edits a namespace's record, and gives its controller the Services, policies and networks that the
// record then has.
func updateNamespace(shared controller.Request, name string, edit func(*record)) error {
	namespace := controller.Namespace{Root: shared.Root.Path, Name: name}
	return updateRecord(namespace.Root, name, func(r *record) error {
		edit(r)
		wanted := r.networking()
		if stored, err := namespace.Networking(); err == nil && bytes.Equal(asJSON(stored), asJSON(wanted)) {
			return nil
		}
		return namespace.SetNetworking(wanted)
	})
}
