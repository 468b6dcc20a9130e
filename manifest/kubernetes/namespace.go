package kubernetes

import "podinit/manifest"

// PutInNamespace puts the file's objects in the namespace that -n names, if it names one. As under kubectl,
// an object that names another is an error, which goes to the file's Findings.
func (in *File) PutInNamespace(namespace string) {
	if namespace == "" {
		return
	}
	for _, o := range in.Objects {
		manifest.CheckNamespace(in.Findings, o.At.Field("metadata").Field("namespace"), o.Namespace, namespace)
		o.Namespace = namespace
	}
}
