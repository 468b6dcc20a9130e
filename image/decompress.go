package image

import (
	"io"

	"podinit/image/internal/stream"
)

// Decompress returns the plain content of r, which may be in any format that a layer may.
func Decompress(r io.Reader) (io.ReadCloser, error) { return stream.Decompress(r) }
