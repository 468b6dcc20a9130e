package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"podinit/image"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	connectTimeout = 15 * time.Second
)

var errPlainHTTP = errors.New("plain HTTP is not allowed")

// An endpoint is a repository on one server.
type endpoint struct {
	host, repository string
	plainHTTP        bool
	caFile           string
	isMirror         bool

	mutex     sync.Mutex
	pool      *http.Transport
	client    *http.Client
	anonymous bool
}

func endpointsOf(ref Reference, settings map[string]image.Registry) []*endpoint {
	var endpoints []*endpoint
	own := settings[ref.Host]
	for _, mirror := range own.Mirrors {
		endpoints = append(endpoints, &endpoint{
			host:       mirror.Host,
			repository: path.Join(strings.Trim(mirror.Path, "/"), ref.Repository),
			plainHTTP:  mirror.Scheme == "http",
			caFile:     settings[image.CanonicalHost(mirror.Host)].CAFile,
			isMirror:   true,
		})
	}
	if own.MirrorsOnly && len(endpoints) > 0 {
		return endpoints
	}
	host := ref.Host
	if host == image.DockerHub {
		host = image.DockerHubServer
	}
	return append(
		endpoints,
		&endpoint{host: host, repository: ref.Repository, plainHTTP: own.PlainHTTP, caFile: own.CAFile},
	)
}

// get requests a path under the repository. The caller closes the body.
func (e *endpoint) get(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	client, err := e.logIn(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+e.host+"/v2/"+e.repository+"/"+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if err := transport.CheckError(response, http.StatusOK, http.StatusPartialContent); err != nil {
		_ = response.Body.Close()
		return nil, &refusal{err, response.Header.Get("Retry-After")}
	}
	return response, nil
}

func (e *endpoint) logIn(ctx context.Context) (*http.Client, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.client != nil {
		return e.client, nil
	}
	server, err := name.NewRegistry(e.host)
	if err == nil && e.pool == nil {
		e.pool, err = newPool(e.caFile)
	}
	if err != nil {
		return nil, err
	}
	login, err := e.findLogin(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the login for %s: %w", image.CanonicalHost(e.host), err)
	}
	e.anonymous = login == authn.Anonymous
	authorized, err := transport.NewWithContext(
		ctx,
		server,
		login,
		schemeRule{e.host, e.plainHTTP, e.pool},
		[]string{"repository:" + e.repository + ":pull"},
	)
	if err != nil {
		return nil, err
	}
	e.client = &http.Client{Transport: authorized}
	return e.client, nil
}

// findLogin does not wait for a credential helper beyond the end of ctx.
func (e *endpoint) findLogin(ctx context.Context) (authn.Authenticator, error) {
	key, err := name.NewRegistry(image.CanonicalHost(e.host))
	if err != nil {
		return nil, err
	}
	var login authn.Authenticator
	done := make(chan struct{})
	go func() {
		defer close(done)
		login, err = authn.DefaultKeychain.Resolve(key)
	}()
	select {
	case <-done:
		return login, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func newPool(caFile string) (*http.Transport, error) {
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		// Digests are of the bytes as stored.
		DisableCompression: true,
	}
	if caFile == "" {
		return pool, nil
	}
	certificates, err := readCertificates(caFile)
	if err != nil {
		return nil, fmt.Errorf("caFile: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("caFile: %s holds no PEM certificate", caFile)
	}
	pool.TLSClientConfig = &tls.Config{RootCAs: roots}
	return pool, nil
}

// A schemeRule leaves plain HTTP to the operator. The library would fall back
// to it by itself for local addresses, and so could a redirect.
type schemeRule struct {
	host      string
	plainHTTP bool
	next      http.RoundTripper
}

func (s schemeRule) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case s.plainHTTP && request.URL.Host == s.host:
		request = request.Clone(request.Context())
		request.URL.Scheme = "http"
	case !s.plainHTTP && request.URL.Scheme != "https":
		return nil, errPlainHTTP
	}
	return s.next.RoundTrip(request)
}

func readCertificates(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, MaxDocument+1))
	if len(text) > MaxDocument {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, MaxDocument>>20)
	}
	return text, err
}
