package controller

import (
	"fmt"

	"podinit/manifest"
)

// Workloads and their pods go by keys here: see manifest.Identity.

// bareName is the workload's name without its namespace.
func (s store) bareName() string { return manifest.ParseKey(s.name).Name }

// podKey returns the key of a new pod of the workload. One that is stored under its
// bare name keeps its pods so too, or a StatefulSet would have two directories for an ordinal.
func (c *controller) podKey(name string) string {
	return manifest.Identity{Namespace: manifest.ParseKey(c.name).Namespace, Name: name}.Key()
}

// Identity returns the workload's namespace and name. Its key need not tell
// them, since earlier releases stored every workload under its bare name.
func (w *Workload) Identity() manifest.Identity {
	if w.desired == nil {
		return manifest.ParseKey(w.Name)
	}
	return w.desired.Workload.Identity()
}

// Locate returns the key under which a workload is stored, or would be. It fails if
// an earlier release has stored a workload of another namespace under that key.
func Locate(root string, id manifest.Identity) (key string, err error) {
	if holder := Find(root, id.Key()); holder != nil {
		if held := holder.Identity(); held != id {
			return "", fmt.Errorf("an earlier release has stored %s, of the namespace %s, under this name; "+
				"`podinit rm --force %s` removes it, and it can then be applied again", held.Name, held.Namespace, held.Key())
		}
		return id.Key(), nil
	}
	if earlier := Find(root, id.Name); earlier != nil && earlier.Identity() == id {
		return id.Name, nil
	}
	return id.Key(), nil
}
