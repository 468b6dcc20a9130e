package netprobe

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
)

const (
	maxBody   = 10 << 10
	maxHeader = 64 << 10
)

// transport gives each request of one check a connection of its own to one host,
// whatever the URL names. Unlike http.Transport it has no proxy and no pool, leaves
// no dial running after a time-out, and logs nothing when a server speaks first.
type transport struct {
	host       string
	plainHTTP2 bool
	cleanups   []func()
}

func (t *transport) connected() bool { return len(t.cleanups) > 0 }

func (t *transport) close() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	defaultPort := "80"
	switch request.URL.Scheme {
	case "http":
	case "https":
		defaultPort = "443"
	default:
		return nil, fmt.Errorf("unsupported scheme %q", request.URL.Scheme)
	}
	conn, err := dial(ctx, t.host, cmp.Or(request.URL.Port(), defaultPort))
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.Close() }
	stopWatching := context.AfterFunc(ctx, hangUp)
	t.cleanups = append(t.cleanups, func() { stopWatching(); hangUp() })

	switch {
	case request.URL.Scheme == "https":
		return t.exchangeTLS(conn, request)
	case t.plainHTTP2:
		return t.exchangeHTTP2(conn, request)
	}
	return exchangeHTTP1(conn, request)
}

func (t *transport) exchangeTLS(conn net.Conn, request *http.Request) (*http.Response, error) {
	secured := tls.Client(conn, &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // A check asks whether the app answers, not who it is.
		ServerName:         request.URL.Hostname(),
		NextProtos:         []string{"h2", "http/1.1"},
	})
	if err := secured.Handshake(); err != nil {
		if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
			return nil, errors.New("the server does not speak TLS; try scheme HTTP")
		}
		return nil, err
	}
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		return t.exchangeHTTP2(secured, request)
	}
	return exchangeHTTP1(secured, request)
}

func exchangeHTTP1(conn net.Conn, request *http.Request) (*http.Response, error) {
	closing := *request
	closing.Close = true
	if err := closing.Write(conn); err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: conn, N: maxHeader}
	reader := bufio.NewReader(limited)
	for {
		response, err := http.ReadResponse(reader, request)
		switch {
		case err != nil && limited.N == 0:
			return nil, fmt.Errorf("response headers are over %d KiB", maxHeader>>10)
		case err != nil:
			return nil, err
		case response.StatusCode/100 == 1 && response.StatusCode != http.StatusSwitchingProtocols:
			continue
		}
		limited.N = math.MaxInt64
		// The body's own Close would read it to its end, however far that is.
		response.Body = struct {
			io.Reader
			io.Closer
		}{response.Body, conn}
		return response, nil
	}
}

// exchangeHTTP2 speaks HTTP/2 over conn as it is, with or without TLS beneath.
func (t *transport) exchangeHTTP2(conn net.Conn, request *http.Request) (*http.Response, error) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	const smallestFrame, initialWindow = 16 << 10, 64 << 10
	client, err := (&http.Transport{
		Protocols:              &protocols,
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeader,
		HTTP2:                  &http.HTTP2Config{MaxReadFrameSize: smallestFrame, MaxReceiveBufferPerStream: initialWindow},
	}).NewClientConn(request.Context(), "http", conn.RemoteAddr().String())
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, func() { _ = client.Close() })
	return client.RoundTrip(request)
}
