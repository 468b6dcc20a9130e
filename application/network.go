package application

import (
	"bytes"

	"podinit/controller"
)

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
