package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/image/internal/layer"
	"podinit/image/internal/stream"
)

// A Stage is what is happening to a layer.
type Stage string

// The stages, in order.
const (
	Waiting     Stage = "waiting"
	Downloading Stage = "downloading"
	Unpacking   Stage = "unpacking"
	Stored      Stage = "stored"
)

// Progress is news of one layer. Done and Total count its bytes as they are shipped.
type Progress struct {
	Layer       string
	Stage       Stage
	Done, Total int64
}

// A blob is a layer as it is shipped.
type blob struct {
	// digest is empty unless it is left to unpacking to check.
	digest stream.Digest
	size   int64
	// fetch is called for all missing layers at once.
	fetch func(ctx context.Context, progress func(done int64)) (io.ReadCloser, error)
}

// add stores an OCI or Docker image, given its configuration and its layers, bottom first.
func (s *Store) add(ctx context.Context, rawConfig []byte, blobs []blob, names []alias) (*Held, error) {
	id := string(stream.DigestOf(rawConfig))
	if s.isOutdated(id) {
		if err := s.supplement(id, rawConfig); err != nil {
			return nil, err
		}
	}
	if held, err := s.reuse(id, names); !errors.Is(err, os.ErrNotExist) {
		return held, err
	}
	config, err := parseConfiguration(rawConfig, len(blobs))
	if err != nil {
		return nil, err
	}
	if host := hostPlatform(); config.Architecture != "" && config.Architecture != host.Architecture {
		s.options.Warn(
			fmt.Errorf(
				"image %s is for %.50q, and this machine is %s",
				cmp.Or(firstName(names), ShortID(id)),
				config.platform,
				host,
			),
		)
	}
	contents := config.RootFS.DiffIDs
	if len(blobs) == 0 {
		// With no layers, it would be taken for the host's root.
		contents = []stream.Digest{stream.DigestOf(nil)}
		blobs = []blob{
			{
				fetch: func(context.Context, func(int64)) (io.ReadCloser, error) { return io.NopCloser(&bytes.Reader{}), nil },
			},
		}
	}
	if err := s.prepare(); err != nil {
		return nil, err
	}
	st := s.newStack()
	defer st.close()
	if err := st.addLayers(ctx, contents, blobs); err != nil {
		return nil, s.plainCause(err)
	}
	r := &record{ID: id, Layers: st.keysBelow(len(blobs)), Size: st.budget.Bytes, Process: config.Config}
	r.Created, _ = time.Parse(time.RFC3339, config.Created)
	held, err := s.publish(r, names)
	return held, s.plainCause(err)
}

// plainCause leaves out the file at which a disk happened to fill.
func (s *Store) plainCause(err error) error {
	for _, full := range []error{unix.ENOSPC, unix.EDQUOT} {
		if errors.Is(err, full) {
			return fmt.Errorf("write to %s: %w; `podinit image prune` frees what is unused", s.dir, full)
		}
	}
	return err
}

// An arrival is a layer on its way into a stack.
type arrival struct {
	blob
	slot    *slot
	content stream.Digest
	report  func(Stage, int64)
	// source is set, or not, by the time that fetched is closed.
	source  io.ReadCloser
	fetched chan struct{}
}

// addLayers fetches in parallel and unpacks in order.
func (st *stack) addLayers(ctx context.Context, contents []stream.Digest, blobs []blob) error {
	ctx, fail := context.WithCancelCause(ctx)
	var fetches sync.WaitGroup
	var arrivals []*arrival
	defer func() {
		fail(nil)
		fetches.Wait()
		for _, a := range arrivals {
			a.close()
		}
	}()
	var key string
	for i, content := range contents {
		key = chainKey(key, content)
		a := &arrival{blob: blobs[i], content: content, fetched: make(chan struct{})}
		label := stream.Digest(key).Short()
		a.report = func(stage Stage, done int64) { st.store.options.Progress(Progress{label, stage, done, a.size}) }
		var err error
		if a.slot, err = st.claim(ctx, key); err != nil {
			return err
		}
		arrivals = append(arrivals, a)
		if a.slot.stored {
			continue
		}
		a.report(Waiting, 0)
		fetches.Go(func() {
			defer close(a.fetched)
			var err error
			if a.source, err = a.fetch(ctx, func(done int64) { a.report(Downloading, done) }); err != nil {
				fail(fmt.Errorf("layer %d: %w", i+1, err))
			}
		})
	}
	for i, a := range arrivals {
		err := st.fill(a.slot, func(dest, _ string) error {
			defer a.close()
			<-a.fetched
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return st.unpack(ctx, a, dest, st.store.layerDirs(st.keysBelow(i)))
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
		a.report(Stored, a.size)
	}
	return nil
}

func (a *arrival) close() {
	if a.source != nil {
		_ = a.source.Close()
	}
}

func (st *stack) unpack(ctx context.Context, a *arrival, dest string, lowers []string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var shipped io.Reader = &meter{source: a.source, limit: a.size, report: func(done int64) {
		if ctx.Err() == nil {
			a.report(Unpacking, done)
		}
	}}
	if a.digest != "" && a.digest != a.content {
		shipped = a.digest.Verified(shipped)
	}
	plain := a.content.Verified(
		st.store.capped(stream.Ahead(ctx, func() (io.ReadCloser, error) { return stream.Decompress(shipped) })),
	)
	err := layer.Unpack(plain, layer.OCI, dest, lowers, &st.budget)
	if err == nil {
		// The digests are checked at the end, which is beyond the tar's last entry.
		_, err = io.Copy(io.Discard, plain)
	}
	return err
}

// capped stops a stream that decompresses without end.
func (s *Store) capped(source io.Reader) io.Reader {
	return &meter{source: source, limit: s.options.MaxBytes, report: func(int64) {}}
}

type meter struct {
	source      io.Reader
	done, limit int64
	report      func(done int64)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	m.done += int64(n)
	if m.done > m.limit {
		return 0, layer.TooManyBytes(m.limit)
	}
	m.report(m.done)
	return n, err
}
