package workloads

import (
	"podinit/manifest/kubernetes"
)

// Rebind returns the revision with a change made to the objects that it uses, or nil if the change cannot concern it.
func (r *Revision) Rebind(change *kubernetes.Rebinding) (*Revision, error) {
	if r.self == nil {
		return nil, nil
	}
	template := *r.Template
	template.Files, template.File, template.Object = change.Apply(r.files, r.self), 0, 0
	if template.Files == nil {
		return nil, nil
	}
	rebound, err := Compile(&template)
	if err != nil {
		return nil, err
	}
	// The sample's own template leaves out the objects that have turned out not to be used.
	own := rebound.Sample.Workload().Template
	template.Files, template.File, template.Object = own.Files, own.File, own.Object
	*own = template
	return rebound, nil
}
