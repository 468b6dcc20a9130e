package activator

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"sync"
	"time"
)

// originKey finds, in the context of a request to the app, the client that it is for.
type originKey struct{}

func (u *upstream) newHTTP2Transport() *http.Transport {
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			from, _ := ctx.Value(originKey{}).(origin)
			conn, err := u.dial(from)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		DisableCompression: true, IdleConnTimeout: idleLifetime, MaxResponseHeaderBytes: maxHeaderBytes,
		Protocols: &http.Protocols{}, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow},
	}
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func (u *upstream) serveHTTP2(c *client, deadline time.Time, buffer []byte) error {
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	// The Transport's own timeout would not begin until the app has taken the whole body.
	timer := time.AfterFunc(time.Until(deadline), cancel)
	response, err := u.roundTrip(ctx, c)
	timer.Stop()
	if err != nil && !time.Now().Before(deadline) {
		return os.ErrDeadlineExceeded
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	c.passAnswer(response, &streamBody{response.Body, response.ContentLength, u.revision.IdleTimeout, timer}, buffer)
	return nil
}

func (u *upstream) roundTrip(ctx context.Context, c *client) (*http.Response, error) {
	// Interim answers come on the Transport's goroutine, even after a failure.
	var interim sync.Mutex
	over := false
	defer func() {
		interim.Lock()
		defer interim.Unlock()
		over = true
	}()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			interim.Lock()
			defer interim.Unlock()
			if !over {
				c.passInterim(status, http.Header(h))
			}
			return nil
		},
	})
	r, target := c.r, *c.r.URL
	// The Transport keeps its connections by host, so this gives each client's address its own.
	target.Scheme, target.Host, target.User = "http", net.JoinHostPort(c.origin.address.String(), "80"), nil
	ctx = context.WithValue(ctx, originKey{}, c.origin)
	out := &http.Request{
		Method:        r.Method,
		URL:           &target,
		Host:          r.Host,
		Header:        r.Header.Clone(),
		ContentLength: r.ContentLength,
	}
	if out.Header["User-Agent"] == nil {
		// This keeps the Transport from naming itself.
		out.Header["User-Agent"] = []string{""}
	}
	if r.ContentLength != 0 {
		c.invite()
		out.Trailer = r.Trailer.Clone()
		body := newFeed(c, out.Trailer)
		// The Transport asks for this when the connection that it chose takes no more streams.
		out.Body, out.GetBody = body, func() (io.ReadCloser, error) {
			_ = body.Close()
			if body.begun {
				return nil, errors.New("the body has been read")
			}
			body = newFeed(c, out.Trailer)
			return body, nil
		}
	}
	return u.http2.Load().RoundTrip(out.WithContext(ctx))
}

// A feed is the client's body for the Transport, which closes it to end a Read when the
// app has answered. It takes nothing until it is read, so that a dial can be tried again.
type feed struct {
	client   *client
	trailers http.Header
	out      *io.PipeReader
	in       *io.PipeWriter
	// The first Read or Close decides begun.
	decide sync.Once
	begun  bool
}

func newFeed(c *client, trailers http.Header) *feed {
	out, in := io.Pipe()
	return &feed{client: c, trailers: trailers, out: out, in: in}
}

func (f *feed) Read(buffer []byte) (int, error) {
	f.decide.Do(func() {
		f.begun = true
		go f.fill()
	})
	return f.out.Read(buffer)
}

func (f *feed) Close() error {
	f.decide.Do(func() {})
	return f.out.Close()
}

func (f *feed) fill() {
	buffer := getBuffer()
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(f.in, f.client, buffer[:])
	for name := range f.trailers {
		if err == nil && !addedHeaders[name] {
			f.trailers[name] = f.client.r.Trailer[name]
		}
	}
	_ = f.in.CloseWithError(err)
}

type streamBody struct {
	body io.Reader
	// left is negative if the length is unknown.
	left int64
	// silence, unless 0, bounds each Read: cancel then ends the request.
	silence time.Duration
	cancel  *time.Timer
}

func (b *streamBody) atHand() bool { return b.left == 0 }

func (b *streamBody) Read(buffer []byte) (int, error) {
	if b.silence > 0 {
		b.cancel.Reset(b.silence)
		defer b.cancel.Stop()
	}
	n, err := b.body.Read(buffer)
	b.left -= int64(n)
	return n, err
}
