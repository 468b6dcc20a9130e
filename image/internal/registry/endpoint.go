package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"podinit/image"
)

// An endpoint is a repository on one server.
type endpoint struct {
	host, repository string
	plainHTTP        bool
	caFile           string
	// mirrored is the registry that a mirror stands in for, and empty for the registry itself.
	mirrored string

	// prepare sets these, once.
	prepared   sync.Once
	prepareErr error
	wire       wire
	login      login

	// client is nil until the server has answered.
	client atomic.Pointer[http.Client]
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
			mirrored:   ref.Host,
		})
	}
	if own.MirrorsOnly && len(endpoints) > 0 {
		return endpoints
	}
	origin := &endpoint{host: ref.Host, repository: ref.Repository, plainHTTP: own.PlainHTTP, caFile: own.CAFile}
	if origin.host == image.DockerHub {
		origin.host = image.DockerHubServer
	}
	return append(endpoints, origin)
}

// prepare does what needs no server. It has no time limit, since a credential helper may ask for a passphrase.
func (e *endpoint) prepare(ctx context.Context, timeout time.Duration, warn func(text string)) error {
	e.prepared.Do(func() {
		e.wire = wire{host: e.host, plainHTTP: e.plainHTTP, warn: warn}
		if e.wire.pool, e.prepareErr = newPool(e.caFile, timeout); e.prepareErr != nil {
			return
		}
		var err error
		host := image.CanonicalHost(e.host)
		if e.login, err = findLogin(ctx, host, e.repository); err != nil {
			e.prepareErr = fmt.Errorf("read the login for %s: %w", host, err)
		}
	})
	return e.prepareErr
}

func (e *endpoint) closeIdleConnections() {
	if e.wire.pool != nil {
		e.wire.pool.CloseIdleConnections()
	}
}

// get requests a path under the repository, and fails unless the server sends it. The caller closes the body.
func (e *endpoint) get(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	response, err := e.request(ctx, http.MethodGet, path, header)
	if err == nil && response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return nil, statusError(response)
	}
	return response, err
}

// request logs in if it has to, and returns the server's response. The caller closes the body.
func (e *endpoint) request(ctx context.Context, method, path string, header http.Header) (*http.Response, error) {
	address := "https://" + e.host + "/v2/" + e.repository + "/" + path
	if e.mirrored != "" {
		// This tells a mirror of several registries which one is meant.
		address += "?ns=" + url.QueryEscape(e.mirrored)
	}
	send := func() (*http.Response, error) {
		request, err := http.NewRequestWithContext(ctx, method, address, nil)
		if err != nil {
			return nil, err
		}
		request.Header = header.Clone()
		return e.client.Load().Do(request)
	}
	if e.client.Load() == nil {
		if err := e.greet(ctx); err != nil {
			return nil, err
		}
	}
	response, err := send()
	if err != nil || !e.isNewChallenge(response) {
		return response, err
	}
	_ = response.Body.Close()
	if err := e.logIn(ctx, response); err != nil {
		return nil, err
	}
	return send()
}

// greet logs in as the server's /v2/ asks. Some proxies refuse that path, and yet serve repositories.
func (e *endpoint) greet(ctx context.Context) error {
	err := e.logIn(ctx, nil)
	if answer, ok := errors.AsType[*transport.Error](err); ok && !isBusy(answer.StatusCode) && isPing(answer.Request) {
		return e.logIn(ctx, &http.Response{StatusCode: http.StatusOK})
	}
	return err
}

// isNewChallenge reports whether the server wants a token where its /v2/ asked for none, as one does that guards
// only some repositories. Storage that a request was redirected to is never given the login.
func (e *endpoint) isNewChallenge(response *http.Response) bool {
	isBearer := func(value string) bool { return strings.HasPrefix(strings.ToLower(value), "bearer ") }
	sent := response.Request
	return response.StatusCode == http.StatusUnauthorized && sent.URL.Host == e.host &&
		!isBearer(sent.Header.Get("Authorization")) &&
		slices.ContainsFunc(response.Header.Values("WWW-Authenticate"), isBearer)
}

// logIn makes the client. The library learns how to log in by asking for /v2/; if challenge is not nil, it gets
// that as the answer.
func (e *endpoint) logIn(ctx context.Context, challenge *http.Response) error {
	server, err := name.NewRegistry(e.host)
	if err != nil {
		return err
	}
	next := transport.NewUserAgent(answeredPing{challenge, e.wire}, "podinit")
	scopes := []string{"repository:" + e.repository + ":pull"}
	authorized, err := transport.NewWithContext(ctx, server, e.login.authenticator(), next, scopes)
	if err == nil {
		e.client.Store(&http.Client{Transport: authorized})
	}
	return err
}

func isPing(request *http.Request) bool { return request != nil && request.URL.Path == "/v2/" }

// An answeredPing gives a request for /v2/ a response that is already at hand, if there is one.
type answeredPing struct {
	response *http.Response
	next     http.RoundTripper
}

func (a answeredPing) RoundTrip(request *http.Request) (*http.Response, error) {
	if a.response == nil || !isPing(request) {
		return a.next.RoundTrip(request)
	}
	response := *a.response
	response.Body = http.NoBody
	return &response, nil
}
