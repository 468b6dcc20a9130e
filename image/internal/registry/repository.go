package registry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	godigest "github.com/opencontainers/go-digest"

	"podinit/image"
	"podinit/image/internal/stream"
)

// MaxDocument caps a manifest, an index or an image's configuration.
const MaxDocument = 8 << 20

const (
	attempts = 5
	// mirrorAttempts is for a server that has another after it.
	mirrorAttempts = 2
	manifestTypes  = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
		"application/vnd.docker.distribution.manifest.list.v2+json, " +
		"application/vnd.docker.distribution.manifest.v2+json"
)

// A Repository fetches one image's parts, from mirrors or the registry itself.
type Repository struct {
	ref       Reference
	endpoints []*endpoint
	warn      func(error)
	// warned holds the servers' warnings that have been passed on.
	warned sync.Map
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
		e.closeIdleConnections()
	}
}

// Root fetches the manifest or index that the reference names. It comes before any other fetch, and drops the
// mirrors that lack the image.
//
// If isStored is not nil, Root first asks only for the digest, with a HEAD request, which Docker Hub does not count
// toward its quota. It returns no content if isStored accepts that digest.
func (r *Repository) Root(
	ctx context.Context,
	isStored func(godigest.Digest) bool,
) (content []byte, digest godigest.Digest, err error) {
	path := "manifests/" + cmp.Or(string(r.ref.Digest), r.ref.Tag)
	source, err := r.fetch(ctx, func(ctx context.Context, e *endpoint, alive func()) (_ bool, err error) {
		if isStored != nil {
			response, err := e.request(ctx, http.MethodHead, path, acceptManifests())
			if err != nil {
				return false, err
			}
			_ = response.Body.Close()
			alive()
			// After a refusal or no digest, a GET gives the reason or the content.
			digest = cmp.Or(r.ref.Digest, claimedDigest(response))
			if response.StatusCode == http.StatusOK && digest != "" && isStored(digest) {
				content = nil
				return false, nil
			}
		}
		content, err = e.document(ctx, path, acceptManifests(), r.ref.Digest, alive)
		digest = cmp.Or(r.ref.Digest, godigest.FromBytes(content))
		return false, err
	})
	r.endpoints = r.endpoints[source:]
	return content, digest, err
}

// Manifest fetches a manifest or index.
func (r *Repository) Manifest(ctx context.Context, digest godigest.Digest) ([]byte, error) {
	return r.document(ctx, "manifests/", acceptManifests(), digest)
}

// Config fetches an image's configuration.
func (r *Repository) Config(ctx context.Context, digest godigest.Digest) ([]byte, error) {
	return r.document(ctx, "blobs/", http.Header{}, digest)
}

func (r *Repository) document(
	ctx context.Context,
	dir string,
	header http.Header,
	digest godigest.Digest,
) (content []byte, err error) {
	_, err = r.fetch(ctx, func(ctx context.Context, e *endpoint, alive func()) (_ bool, err error) {
		content, err = e.document(ctx, dir+string(digest), header, digest, alive)
		return false, err
	})
	return content, err
}

// document reads a whole response, and checks it against digest, or without one against the server's claim.
func (e *endpoint) document(
	ctx context.Context,
	path string,
	header http.Header,
	digest godigest.Digest,
	alive func(),
) ([]byte, error) {
	response, err := e.get(ctx, path, header)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(io.LimitReader(body{response.Body, alive}, MaxDocument+1))
	digest = cmp.Or(digest, claimedDigest(response))
	switch {
	case err != nil:
		return nil, err
	case len(content) > MaxDocument:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, MaxDocument>>20)
	case digest != "":
		return content, stream.Verify(digest, content)
	}
	return content, nil
}

func acceptManifests() http.Header { return http.Header{"Accept": {manifestTypes}} }

// claimedDigest returns what the server says that a response's digest is, or "".
func claimedDigest(response *http.Response) godigest.Digest {
	claimed := godigest.Digest(response.Header.Get("Docker-Content-Digest"))
	// The digest of a signed schema 1 manifest is not that of its bytes.
	if stream.CheckDigest(claimed) != nil || strings.Contains(response.Header.Get("Content-Type"), "prettyjws") {
		return ""
	}
	return claimed
}
