package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	godigest "github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"podinit/image"
	"podinit/image/internal/registry"
	"podinit/image/internal/unpack"
)

// Pull asks the registry what a reference means now, and downloads the layers
// that the store lacks.
func (f *Fetcher) Pull(ctx context.Context, reference string) (*image.Held, error) {
	if image.IsID(reference) {
		return nil, errors.New("an id cannot be pulled; bring the image in with `podinit image import`")
	}
	ref, err := registry.Parse(reference)
	if err != nil {
		return nil, err
	}
	repository := registry.Open(ref, f.options.Registries, f.options.Warn)
	defer repository.Close()
	// Asking for the digest alone costs a round trip, which is wasted unless the image may be here already.
	var isStored func(godigest.Digest) bool
	stored := f.findWhole(ref)
	if stored != nil {
		defer image.Release(stored.Lease)
		isStored = func(digest godigest.Digest) bool {
			pinned := f.findWhole(ref.At(digest))
			if pinned == nil {
				return false
			}
			image.Release(pinned.Lease)
			return pinned.Image.ID == stored.Image.ID
		}
	}
	root, digest, err := repository.Root(ctx, isStored)
	if err != nil {
		return nil, err
	}
	names := namesOf(ref, digest)
	if root == nil {
		return f.store.Reuse(stored.Image.ID, names)
	}
	doc, err := findManifest(ctx, repository, root)
	if err != nil {
		return nil, err
	}
	if id := string(doc.Config.Digest); !f.store.IsOutdated(id) {
		if held, err := f.store.Reuse(id, names); !errors.Is(err, os.ErrNotExist) {
			return held, err
		}
	}
	config, err := repository.Config(ctx, doc.Config.Digest)
	if err != nil {
		return nil, err
	}
	var blobs []blob
	room := f.options.MaxBytes
	for i, l := range doc.Layers {
		if l.Size < 0 {
			return nil, fmt.Errorf("layer %d has the size %d", i+1, l.Size)
		}
		room -= l.Size
		if room < 0 {
			return nil, unpack.TooManyBytes(f.options.MaxBytes)
		}
		download := func(ctx context.Context, progress func(int64)) (io.ReadCloser, error) {
			return f.download(ctx, repository, l, progress)
		}
		blobs = append(blobs, blob{size: l.Size, fetch: download})
	}
	return f.add(ctx, config, blobs, names)
}

// findWhole returns the stored image of that name, or nil if there is none or its record is outdated.
func (f *Fetcher) findWhole(ref registry.Reference) *image.Held {
	held, err := f.store.Find(ref.String())
	if err != nil {
		return nil
	}
	if f.store.IsOutdated(held.Image.ID) {
		image.Release(held.Lease)
		return nil
	}
	return held
}

// download keeps a layer on disk, so nothing of it is parsed before its digest is checked.
func (f *Fetcher) download(
	ctx context.Context,
	repository *registry.Repository,
	l ocispec.Descriptor,
	progress func(int64),
) (io.ReadCloser, error) {
	select {
	case f.downloads <- struct{}{}:
		defer func() { <-f.downloads }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	file, err := f.store.ScratchFile()
	if err != nil {
		return nil, err
	}
	if err := repository.Blob(ctx, l.Digest, l.Size, file, progress); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
