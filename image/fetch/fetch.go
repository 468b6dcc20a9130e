// Package fetch fills the image store from registries and archives. Only the full program links it.
package fetch

import (
	"io"

	"podinit/image"
	"podinit/image/internal/stream"
	"podinit/image/internal/unpack"
)

// parallelDownloads is for a Fetcher, however many images it pulls.
const parallelDownloads = 6

// A Fetcher adds images to one store. Many goroutines may use it at once.
type Fetcher struct {
	store     *image.Store
	options   image.Options
	progress  func(Progress)
	downloads chan struct{}
}

// New returns a Fetcher that calls progress from many goroutines.
func New(store *image.Store, progress func(Progress)) *Fetcher {
	return &Fetcher{
		store:     store,
		options:   store.Options(),
		progress:  progress,
		downloads: make(chan struct{}, parallelDownloads),
	}
}

// budgeted adapts a function that unpacks a layer to Stack.Fill, and holds it to the store's limits.
func (f *Fetcher) budgeted(
	write func(dest, work string, budget *unpack.Budget) error,
) func(dest, work string, before image.Size) (image.Size, error) {
	return func(dest, work string, before image.Size) (image.Size, error) {
		budget := unpack.Budget{
			MaxBytes:   f.options.MaxBytes,
			MaxEntries: f.options.MaxEntries,
			Bytes:      before.Bytes,
			Entries:    before.Entries,
		}
		err := write(dest, work, &budget)
		return image.Size{Bytes: budget.Bytes, Entries: budget.Entries}, err
	}
}

// Decompress returns the plain content of r, which may be in any format that a layer may.
func Decompress(r io.Reader) (io.ReadCloser, error) { return stream.Decompress(r) }
