package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const connectTimeout = 15 * time.Second

var errPlainHTTP = errors.New("plain HTTP is not allowed")

// A wire carries all of an endpoint's requests: to the registry, its token server and its storage. It lies below the
// library, whose errors keep neither a response's headers nor how far a request got.
type wire struct {
	host      string
	plainHTTP bool
	pool      *http.Transport
	// warn takes the text of each Warning header.
	warn func(text string)
}

// RoundTrip makes an error of a response that says to come back later. It leaves plain HTTP to the operator: the
// library would fall back to it by itself for local addresses, and so could a redirect.
func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	request = request.Clone(httptrace.WithClientTrace(request.Context(), trace))
	switch {
	case w.plainHTTP && request.URL.Host == w.host:
		request.URL.Scheme = "http"
	case !w.plainHTTP && request.URL.Scheme != "https":
		return nil, errPlainHTTP
	}
	response, err := w.pool.RoundTrip(request)
	if err != nil && connected.Load() {
		return nil, lostConnection{err}
	} else if err != nil {
		return nil, err
	}
	for _, value := range response.Header.Values("Warning") {
		// The distribution specification allows registries only this code and agent.
		if quoted, found := strings.CutPrefix(value, "299 - "); found {
			if text, err := strconv.Unquote(quoted); err == nil {
				w.warn(text)
			}
		}
	}
	if isBusy(response.StatusCode) {
		return nil, &busyError{error: statusError(response), delay: retryAfter(response.Header, time.Now())}
	}
	return response, nil
}

// newPool returns connections that trust the certificates of caFile too, if it is named.
func newPool(caFile string, timeout time.Duration) (*http.Transport, error) {
	pool := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		// Giving up a request closes an HTTP/1 connection, but an HTTP/2 one would be used again.
		HTTP2: &http.HTTP2Config{SendPingTimeout: timeout / 2, PingTimeout: timeout / 2},
		// Digests are of the bytes as stored.
		DisableCompression: true,
	}
	if caFile == "" {
		return pool, nil
	}
	certificates, err := readSmallFile(caFile)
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

func readSmallFile(name string) ([]byte, error) {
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
