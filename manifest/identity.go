package manifest

import (
	"cmp"
	"strings"

	"podinit/internal/document"
)

// An Identity names a pod or a workload. Names are unique within a namespace.
type Identity struct {
	// Namespace may be empty, for DefaultNamespace.
	Namespace, Name string
}

// Key is the one string by which directories, locks, cgroups and scopes go: NAME in
// the default namespace, and NAME.NAMESPACE in any other. No name has a dot in it.
func (id Identity) Key() string {
	if id.Namespace == "" || id.Namespace == DefaultNamespace {
		return id.Name
	}
	return id.Name + "." + id.Namespace
}

// ParseKey is the inverse of Key. The result's Namespace is never empty.
func ParseKey(key string) Identity {
	name, namespace, _ := strings.Cut(key, ".")
	return Identity{Namespace: cmp.Or(namespace, DefaultNamespace), Name: name}
}

// IsKey reports whether the text is a name, or a name and a namespace with a dot between them.
func IsKey(text string) bool {
	name, namespace, isQualified := strings.Cut(text, ".")
	return IsName(name) && (!isQualified || IsName(namespace))
}

// Identity returns the pod's namespace and name.
func (p *Pod) Identity() Identity {
	return Identity{Namespace: cmp.Or(p.Namespace, DefaultNamespace), Name: p.Name}
}

// Identity returns the workload's namespace and name.
func (w *Workload) Identity() Identity {
	return Identity{Namespace: cmp.Or(w.Namespace, DefaultNamespace), Name: w.Name}
}

// CheckNamespace refuses the namespace that is written at a place if -n has given another. Either may be empty.
func CheckNamespace(f *document.Findings, at document.Place, written, given string) {
	if written != "" && given != "" && written != given {
		f.Errorf(at, "is %q, but --namespace is %q; leave one of them out", written, given)
	}
}
