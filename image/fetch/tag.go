package fetch

import (
	"fmt"

	"podinit/image"
	"podinit/image/internal/registry"
)

// Tag checks a new name for a stored image, and gives it that.
func Tag(store *image.Store, nameOrID, name string) (Added, error) {
	reference, err := registry.Parse(name)
	if err != nil {
		return Added{}, err
	}
	if reference.Digest != "" || image.IsID(name) {
		return Added{}, fmt.Errorf("%s is a digest, and only a name or tag can be given", name)
	}
	id, err := store.Tag(nameOrID, reference.String())
	if err != nil {
		return Added{}, fmt.Errorf("image %s: %w", nameOrID, err)
	}
	return Added{ID: id, Names: []string{reference.String()}}, nil
}
