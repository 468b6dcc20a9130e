package image

import "podinit/image/internal/layer"

// Flatten copies what overlayfs would show of layers (top first) to dest, which
// must be missing or empty. A plain directory serves as one layer.
func Flatten(layers []string, dest string) error {
	_, err := layer.Flatten(layers, dest, nil)
	return err
}

// CopyDir copies one directory of an image's layers (top first) to dest, which must
// not exist. The error is fs.ErrNotExist if the image has no such directory.
func CopyDir(layers []string, dir, dest string) error { return layer.CopyDir(layers, dir, dest) }
