package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	godigest "github.com/opencontainers/go-digest"

	"podinit/image"
	"podinit/image/internal/stream"
)

// MaxDocument caps a manifest, an index or an image's configuration.
const MaxDocument = 8 << 20

const (
	attempts      = 5
	manifestTypes = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
		"application/vnd.docker.distribution.manifest.list.v2+json, " +
		"application/vnd.docker.distribution.manifest.v2+json"
)

// A Repository fetches one image's parts, from mirrors or the registry itself.
type Repository struct {
	ref       Reference
	endpoints []*endpoint
	warn      func(error)
	// firstDelay doubles with each retry. timeout is how long a server may be silent.
	firstDelay, timeout time.Duration
}

// Open makes no connection yet. Faults that are worked around go to warn.
func Open(ref Reference, settings map[string]image.Registry, warn func(error)) *Repository {
	return &Repository{
		ref:        ref,
		endpoints:  endpointsOf(ref, settings),
		warn:       warn,
		firstDelay: 200 * time.Millisecond,
		timeout:    30 * time.Second,
	}
}

// Close drops idle connections.
func (r *Repository) Close() {
	for _, e := range r.endpoints {
		if e.pool != nil {
			e.pool.CloseIdleConnections()
		}
	}
}

// Root fetches the manifest or index that the reference names. It comes before
// any other fetch, and drops the mirrors that lack the image.
func (r *Repository) Root(ctx context.Context) (content []byte, digest godigest.Digest, err error) {
	var source int
	content, source, err = r.document(ctx, "manifests/"+cmp.Or(string(r.ref.Digest), r.ref.Tag), r.ref.Digest)
	r.endpoints = r.endpoints[source:]
	return content, cmp.Or(r.ref.Digest, godigest.FromBytes(content)), err
}

// Manifest fetches a manifest or index.
func (r *Repository) Manifest(ctx context.Context, digest godigest.Digest) ([]byte, error) {
	content, _, err := r.document(ctx, "manifests/"+string(digest), digest)
	return content, err
}

// Config fetches an image's configuration.
func (r *Repository) Config(ctx context.Context, digest godigest.Digest) ([]byte, error) {
	content, _, err := r.document(ctx, "blobs/"+string(digest), digest)
	return content, err
}

func (r *Repository) document(
	ctx context.Context,
	path string,
	digest godigest.Digest,
) (content []byte, source int, err error) {
	source, err = r.fetch(ctx, func(ctx context.Context, e *endpoint, alive func()) (bool, error) {
		response, err := e.get(ctx, path, http.Header{"Accept": {manifestTypes}})
		if err != nil {
			return false, err
		}
		defer func() { _ = response.Body.Close() }()
		content, err = io.ReadAll(io.LimitReader(body{response.Body, alive}, MaxDocument+1))
		claimed := godigest.Digest(response.Header.Get("Docker-Content-Digest"))
		switch {
		case err != nil:
			return false, err
		case len(content) > MaxDocument:
			return false, fmt.Errorf("%s is larger than %d MiB", path, MaxDocument>>20)
		case digest != "":
			return false, stream.Verify(digest, content)
		// The digest of a signed schema 1 manifest is not that of its bytes.
		case stream.CheckDigest(claimed) == nil && !strings.Contains(response.Header.Get("Content-Type"), "prettyjws"):
			return false, stream.Verify(claimed, content)
		}
		return false, nil
	})
	return content, source, err
}

// Blob downloads size bytes to dest and checks them. It resumes where it is cut off.
func (r *Repository) Blob(
	ctx context.Context,
	digest godigest.Digest,
	size int64,
	dest io.WriterAt,
	progress func(done int64),
) error {
	d := &download{digest: digest, size: size, dest: dest, progress: progress, verifier: stream.NewVerifier(digest)}
	_, err := r.fetch(ctx, func(ctx context.Context, e *endpoint, alive func()) (bool, error) {
		before := d.furthest
		err := d.resume(ctx, e, alive)
		// A server that sends only a trickle each time does not count as working.
		return d.furthest-before > size/100, err
	})
	return err
}

type download struct {
	digest               godigest.Digest
	size, done, furthest int64
	dest                 io.WriterAt
	progress             func(int64)
	verifier             stream.Verifier
}

// A localFault is no server's doing.
type localFault struct{ error }

func (d *download) restart() {
	d.done = 0
	d.verifier.Reset()
}

func (d *download) resume(ctx context.Context, e *endpoint, alive func()) error {
	header := http.Header{}
	if d.done > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.done))
	}
	response, err := e.get(ctx, "blobs/"+string(d.digest), header)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		d.restart()
	} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.done)) {
		d.restart()
		return cutOff{errors.New("the server resumed at the wrong place")}
	}
	_, err = io.CopyBuffer(d, io.LimitReader(body{response.Body, alive}, d.size-d.done), make([]byte, 128<<10))
	switch _, local := errors.AsType[localFault](err); {
	case local:
		return err
	case d.done < d.size:
		return cmp.Or(err, error(cutOff{io.ErrUnexpectedEOF}))
	}
	if err = d.verifier.Verify(); err != nil {
		d.restart()
	}
	return err
}

func (d *download) Write(p []byte) (int, error) {
	if _, err := d.dest.WriteAt(p, d.done); err != nil {
		return 0, localFault{err}
	}
	d.done += int64(len(p))
	d.furthest = max(d.furthest, d.done)
	d.progress(d.done)
	return d.verifier.Write(p)
}

type body struct {
	source io.Reader
	alive  func()
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.alive()
	if err != nil && !errors.Is(err, io.EOF) {
		err = cutOff{err}
	}
	return n, err
}

// An attempt calls alive whenever the server sends something.
type attempt func(ctx context.Context, e *endpoint, alive func()) (advanced bool, err error)

// fetch returns the index of the first endpoint at which try succeeds.
func (r *Repository) fetch(ctx context.Context, try attempt) (int, error) {
	var errs []error
	for i, e := range r.endpoints {
		err := r.persist(ctx, e, try)
		switch local, isLocal := errors.AsType[localFault](err); {
		case err == nil:
			for _, failure := range errs {
				r.warn(failure)
			}
			return i, nil
		case ctx.Err() != nil:
			return 0, context.Cause(ctx)
		case isLocal:
			return 0, local.error
		}
		errs = append(errs, e.explain(err))
	}
	err := errs[0]
	for _, failure := range errs[1:] {
		err = fmt.Errorf("%w; then %w", err, failure)
	}
	return 0, err
}

func (r *Repository) persist(ctx context.Context, e *endpoint, try attempt) error {
	for failures := 1; ; failures++ {
		advanced, err := r.watch(ctx, e, try)
		if advanced {
			failures = 1
		}
		e.mutex.Lock()
		answeredBefore := e.client != nil
		e.mutex.Unlock()
		if err == nil || ctx.Err() != nil || failures == attempts || !isPassing(err, answeredBefore) {
			return err
		}
		r.warn(fmt.Errorf("%w; trying again", e.explain(err)))
		delay := r.firstDelay << (failures - 1)
		select {
		case <-time.After(max(delay+rand.N(delay/4), askedDelay(err))):
		case <-ctx.Done():
			return err
		}
	}
}

// watch ends an attempt whose server has gone silent.
func (r *Repository) watch(ctx context.Context, e *endpoint, try attempt) (advanced bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(r.timeout, func() { cancel(errStalled) })
	defer timer.Stop()
	if advanced, err = try(ctx, e, func() { timer.Reset(r.timeout) }); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return advanced, err
}
