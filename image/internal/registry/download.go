package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	godigest "github.com/opencontainers/go-digest"

	"podinit/image/internal/stream"
)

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

// A download is a blob on its way to a file, over any number of attempts.
type download struct {
	digest               godigest.Digest
	size, done, furthest int64
	dest                 io.WriterAt
	progress             func(int64)
	verifier             stream.Verifier
}

// A localError is no server's doing.
type localError struct{ error }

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
	if answer, ok := errors.AsType[*transport.Error](err); ok &&
		answer.StatusCode == http.StatusRequestedRangeNotSatisfiable && d.done > 0 {
		d.restart()
		return cutOff{errors.New("the server would not resume")}
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	// Some servers send a range with the status 200.
	switch sent := response.Header.Get("Content-Range"); {
	case sent == "" && response.StatusCode == http.StatusOK, strings.HasPrefix(sent, "bytes 0-"):
		d.restart()
	case !strings.HasPrefix(sent, fmt.Sprintf("bytes %d-", d.done)):
		d.restart()
		return cutOff{errors.New("the server resumed at the wrong place")}
	}
	_, err = io.CopyBuffer(d, io.LimitReader(body{response.Body, alive}, d.size-d.done), make([]byte, 128<<10))
	switch _, local := errors.AsType[localError](err); {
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
		return 0, localError{err}
	}
	d.done += int64(len(p))
	d.furthest = max(d.furthest, d.done)
	d.progress(d.done)
	return d.verifier.Write(p)
}

// A body tells alive of each read, and marks an error as a cutOff.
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
