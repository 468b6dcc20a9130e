package pods

import (
	"cmp"
	"os"
	"slices"

	"podinit/manifest"
)

// Identity returns the pod's namespace and name. An earlier release stored every pod under
// its bare name, and its namespace only in its status, so such a pod has to be asked.
func (p *Pod) Identity() manifest.Identity {
	if p.state.Namespace == "" && manifest.IsName(p.Name) && p.Exists() {
		if status, err := p.Status(); err == nil {
			p.state.Namespace = status.Metadata.Namespace
		}
	}
	return p.StoredIdentity()
}

// StoredIdentity is Identity without a question to the pod.
func (p *Pod) StoredIdentity() manifest.Identity {
	id := manifest.ParseKey(p.Name)
	id.Namespace = cmp.Or(p.state.Namespace, id.Namespace)
	return id
}

// IsIn reports whether the pod is in the namespace. Every pod is in "".
func (p *Pod) IsIn(namespace string) bool {
	return namespace == "" || p.Identity().Namespace == namespace
}

// ListIn is List for one namespace, or with "" for all.
func ListIn(root, namespace string) ([]*Pod, error) {
	all, err := List(root)
	return slices.DeleteFunc(all, func(p *Pod) bool { return !p.IsIn(namespace) }), err
}

// Locate returns the key under which a pod is stored, or would be. An earlier release may have given the
// bare name to a pod of any namespace. If so, that pod keeps it, and one of the default namespace goes without.
func Locate(root string, id manifest.Identity) string {
	id.Namespace = cmp.Or(id.Namespace, manifest.DefaultNamespace)
	qualified := id.Name + "." + id.Namespace
	if Find(root, qualified).Exists() {
		return qualified
	}
	switch bare := Find(root, id.Name); {
	case !bare.Exists():
		return id.Key()
	case bare.Identity() == id:
		return id.Name
	default:
		return qualified
	}
}

// Named returns the pods that have that name, in any namespace.
func Named(root, name string) (found []*Pod) {
	for _, key := range KeysNamed(podsDir(root), name) {
		if p := Find(root, key); p.Exists() {
			found = append(found, p)
		}
	}
	return found
}

// KeysNamed lists the entries of a directory that are keys with that name, in any namespace.
func KeysNamed(dir, name string) (keys []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if key := entry.Name(); manifest.ParseKey(key).Name == name && manifest.IsKey(key) {
			keys = append(keys, key)
		}
	}
	return keys
}
