package image

import "podinit/image/internal/layer"

// CopyDir copies one directory of an image's layers (top first) to dest, which must
// not exist. The error is fs.ErrNotExist if the image has no such directory.
func CopyDir(layers []string, dir, dest string) error { return layer.CopyDir(layers, dir, dest) }
