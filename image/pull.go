package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"podinit/image/internal/layer"
	"podinit/image/internal/registry"
)

// Pull asks the registry what a reference means now, and downloads the layers
// that the store lacks.
func (s *Store) Pull(ctx context.Context, reference string) (*Held, error) {
	if IsID(reference) {
		return nil, errors.New("an id cannot be pulled; bring the image in with `podinit image import`")
	}
	ref, err := registry.Parse(reference)
	if err != nil {
		return nil, err
	}
	repository := registry.Open(ref, s.options.Registries, s.options.Warn)
	defer repository.Close()
	root, digest, err := repository.Root(ctx)
	if err != nil {
		return nil, err
	}
	doc, err := findManifest(ctx, repository, root)
	if err != nil {
		return nil, err
	}
	names := namesOf(ref, digest)
	if id := string(doc.Config.Digest); !s.isOutdated(id) {
		if held, err := s.reuse(id, names); !errors.Is(err, os.ErrNotExist) {
			return held, err
		}
	}
	config, err := repository.Config(ctx, doc.Config.Digest)
	if err != nil {
		return nil, err
	}
	var blobs []blob
	room := s.options.MaxBytes
	for i, l := range doc.Layers {
		if l.Size < 0 {
			return nil, fmt.Errorf("layer %d has the size %d", i+1, l.Size)
		}
		room -= l.Size
		if room < 0 {
			return nil, layer.TooManyBytes(s.options.MaxBytes)
		}
		blobs = append(
			blobs,
			blob{size: l.Size, fetch: func(ctx context.Context, progress func(int64)) (io.ReadCloser, error) {
				return s.download(ctx, repository, l, progress)
			}},
		)
	}
	return s.add(ctx, config, blobs, names)
}

// download keeps a layer on disk, so nothing of it is parsed before its digest is checked.
func (s *Store) download(
	ctx context.Context,
	repository *registry.Repository,
	l descriptor,
	progress func(int64),
) (io.ReadCloser, error) {
	select {
	case s.downloads <- struct{}{}:
		defer func() { <-s.downloads }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	file, err := s.scratchFile()
	if err != nil {
		return nil, err
	}
	if err := repository.Blob(ctx, l.Digest, l.Size, file, progress); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
