// Package fullprobe has the checks that need TLS or HTTP/2, and so only the full program
// links it. They follow package netprobe's rules, and connect through it.
package fullprobe

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"

	"podinit/stage1/internal/netprobe"
)

// ExchangeTLS is the netprobe.Exchange for https. It speaks HTTP/2 if the server offers that.
func ExchangeTLS(ctx context.Context, conn net.Conn, request *netprobe.Request) (*netprobe.Response, error) {
	secured := tls.Client(conn, &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // A check asks whether the app answers, not who it is.
		ServerName:         request.ServerName,
		NextProtos:         []string{"h2", "http/1.1"},
	})
	err := secured.Handshake()
	if _, isOtherProtocol := errors.AsType[tls.RecordHeaderError](err); isOtherProtocol {
		return nil, errors.New("the server does not speak TLS; try scheme HTTP")
	}
	if err != nil {
		return nil, err
	}
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		return getHTTP2(ctx, secured, request)
	}
	return netprobe.ExchangeHTTP1(ctx, secured, request)
}

func getHTTP2(ctx context.Context, conn net.Conn, request *netprobe.Request) (*netprobe.Response, error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://pod"+request.Target, nil)
	if err != nil {
		return nil, err
	}
	get.Host = request.Host
	get.Header = http.Header(request.Header)
	client, err := newHTTP2Client(ctx, conn)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()
	answer, err := client.RoundTrip(get)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Body.Close() }()
	response := &netprobe.Response{Status: answer.StatusCode, Location: answer.Header.Get("Location")}
	if !response.Redirects() {
		response.Body, response.BodyErr = io.ReadAll(io.LimitReader(answer.Body, netprobe.MaxBody))
	}
	return response, nil
}

// newHTTP2Client speaks HTTP/2 over conn as it is, with or without TLS beneath. Unlike
// http.Transport's own connections, this one has no proxy and no pool.
func newHTTP2Client(ctx context.Context, conn net.Conn) (*http.ClientConn, error) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	const smallestFrame, initialWindow = 16 << 10, 64 << 10
	transport := &http.Transport{
		Protocols:              &protocols,
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableCompression:     true,
		MaxResponseHeaderBytes: netprobe.MaxHeader,
		HTTP2: &http.HTTP2Config{
			MaxReadFrameSize:          smallestFrame,
			MaxReceiveBufferPerStream: initialWindow,
		},
	}
	return transport.NewClientConn(ctx, "http", conn.RemoteAddr().String())
}
