package fetch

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

	godigest "github.com/opencontainers/go-digest"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/image/internal/registry"
	"podinit/image/internal/stream"
	"podinit/image/internal/unpack"
)

// A blob is a layer as it is shipped.
type blob struct {
	// digest is empty unless it is left to unpacking to check.
	digest godigest.Digest
	size   int64
	// fetch is called for all missing layers at once.
	fetch func(ctx context.Context, progress func(done int64)) (io.ReadCloser, error)
}

// add stores an OCI or Docker image, given its configuration and its layers, bottom first.
func (f *Fetcher) add(ctx context.Context, rawConfig []byte, blobs []blob, names []image.Alias) (*image.Held, error) {
	id := string(godigest.FromBytes(rawConfig))
	config, err := parseConfiguration(rawConfig, len(blobs))
	if err != nil {
		return nil, err
	}
	if f.store.IsOutdated(id) {
		if err := f.store.Supplement(id, config.Config.Process); err != nil {
			return nil, err
		}
	}
	if held, err := f.store.Reuse(id, names); !errors.Is(err, os.ErrNotExist) {
		return held, err
	}
	for _, warning := range config.warnings(cmp.Or(image.FirstName(names), image.ShortID(id))) {
		f.options.Warn(warning)
	}
	contents := config.RootFS.DiffIDs
	if len(blobs) == 0 {
		// With no layers, it would be taken for the host's root.
		contents = []godigest.Digest{godigest.FromBytes(nil)}
		empty := func(context.Context, func(int64)) (io.ReadCloser, error) { return io.NopCloser(&bytes.Reader{}), nil }
		blobs = []blob{{fetch: empty}}
	}
	if err := f.store.Prepare(); err != nil {
		return nil, err
	}
	st := f.store.NewStack()
	defer st.Close()
	if err := f.addLayers(ctx, st, contents, blobs); err != nil {
		return nil, f.plainCause(err)
	}
	r := &image.Record{ID: id, Layers: st.KeysBelow(len(blobs)), Size: st.Size.Bytes, Process: config.Config.Process}
	r.Created, _ = time.Parse(time.RFC3339, config.Created)
	held, err := f.store.Publish(r, names)
	return held, f.plainCause(err)
}

// plainCause leaves out the file at which a disk happened to fill.
func (f *Fetcher) plainCause(err error) error {
	for _, full := range []error{unix.ENOSPC, unix.EDQUOT} {
		if errors.Is(err, full) {
			return fmt.Errorf("write to %s: %w; `podinit image prune` frees what is unused", f.store.Dir(), full)
		}
	}
	return err
}

// An arrival is a layer on its way into a stack.
type arrival struct {
	blob
	slot    *image.Slot
	content godigest.Digest
	report  func(Stage, int64)
	// source is set, or not, by the time that fetched is closed.
	source  io.ReadCloser
	fetched chan struct{}
}

// addLayers fetches in parallel and unpacks in order.
func (f *Fetcher) addLayers(ctx context.Context, st *image.Stack, contents []godigest.Digest, blobs []blob) error {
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
		key = image.ChainKey(key, string(content))
		a := &arrival{blob: blobs[i], content: content, fetched: make(chan struct{})}
		label := key[:12]
		a.report = func(stage Stage, done int64) { f.progress(Progress{label, stage, done, a.size}) }
		var err error
		if a.slot, err = st.Claim(ctx, key); err != nil {
			return err
		}
		arrivals = append(arrivals, a)
		if a.slot.Stored {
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
		err := st.Fill(a.slot, f.budgeted(func(dest, _ string, budget *unpack.Budget) error {
			defer a.close()
			<-a.fetched
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return f.unpackLayer(ctx, a, dest, f.store.LayerDirs(st.KeysBelow(i)), budget)
		}))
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

// unpackLayer writes a layer to dest, and checks it both as it was shipped and as it is.
func (f *Fetcher) unpackLayer(
	ctx context.Context,
	a *arrival,
	dest string,
	lowers []string,
	budget *unpack.Budget,
) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var shipped io.Reader = &meter{source: a.source, limit: a.size, report: func(done int64) {
		if ctx.Err() == nil {
			a.report(Unpacking, done)
		}
	}}
	if a.digest != "" && a.digest != a.content {
		shipped = stream.Verified(a.digest, shipped)
	}
	decompressed := stream.Ahead(ctx, func() (io.ReadCloser, error) { return stream.Decompress(shipped) })
	plain := stream.Verified(a.content, f.capped(decompressed))
	err := unpack.Layer(plain, unpack.OCI, dest, lowers, budget)
	if err == nil {
		// The digests are checked at the end, which is beyond the tar's last entry.
		_, err = io.Copy(io.Discard, plain)
	}
	return err
}

// capped stops a stream that decompresses without end.
func (f *Fetcher) capped(source io.Reader) io.Reader {
	return &meter{source: source, limit: f.options.MaxBytes, report: func(int64) {}}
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
		return 0, unpack.TooManyBytes(m.limit)
	}
	m.report(m.done)
	return n, err
}

// namesOf returns a reference's name, and with a tag also its digest, by which a manifest may pin the image.
func namesOf(ref registry.Reference, digest godigest.Digest) []image.Alias {
	if ref.Digest != "" || digest == "" {
		return []image.Alias{{Name: ref.String()}}
	}
	return []image.Alias{{Name: ref.String()}, {Name: ref.At(digest).String(), Implied: true}}
}
