package activator

import (
	"errors"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"podinit/internal/ingress"
	"podinit/internal/relay"
)

var (
	// errUnreached means that the request can be tried again.
	errUnreached = errors.New("the instance does not listen")
	errTunnel    = errors.New("this proxy makes no tunnel")
	errCharacter = errors.New("the method, host or path has a character that HTTP forbids")
)

// The pause before another try at an instance that counts as ready and does not listen.
const firstPause, lastPause = 2 * time.Millisecond, 100 * time.Millisecond

// An origin is where a request has come from.
type origin struct {
	address netip.Addr
	// trusted is set for a proxy whose word on the hops before it is passed on.
	trusted bool
	// limits are those of the port that it came to.
	limits *relay.Limits
}

// serveHTTP passes a request to an instance.
func (d *Dispatcher) serveHTTP(w http.ResponseWriter, r *http.Request, from origin) {
	c := newClient(w, r, from, d.stallTimeout)
	c.begun = begunOf(r)
	defer c.finish()
	if err := d.pass(c); err != nil {
		c.explain(err)
	}
}

func (d *Dispatcher) pass(c *client) error {
	r := c.r
	if r.Method == http.MethodConnect {
		return errTunnel
	}
	// net/http lets these by in HTTP/2, and they would change the meaning of what the app is sent.
	if strings.ContainsAny(r.Host, " \t\"\\") || strings.ContainsAny(r.Method, " \t") ||
		strings.ContainsAny(r.RequestURI, " \t") {
		return errCharacter
	}
	for since, pause := time.Now(), firstPause; ; pause = min(2*pause, lastPause) {
		if err := d.try(c, since); !errors.Is(err, errUnreached) {
			return err
		}
		select {
		case <-r.Context().Done():
			return r.Context().Err()
		case <-time.After(pause):
		}
	}
}

// try has written no final answer if it returns an error.
func (d *Dispatcher) try(c *client, since time.Time) error {
	if c.begun == nil {
		c.begun = &begun{ticket: d.arrive(since)}
	}
	defer func() { c.begun = nil }()
	i, err := d.await(c.r.Context(), c.begun.ticket)
	if err != nil {
		return err
	}
	defer d.release(i)
	return i.upstream.serve(c)
}

func (c *client) explain(err error) {
	status, text := http.StatusBadGateway, err.Error()
	switch {
	case errors.Is(err, errTunnel):
		status = http.StatusMethodNotAllowed
	case errors.Is(err, errCharacter):
		status = http.StatusBadRequest
	case errors.Is(err, errQueueFull), errors.Is(err, errDown):
		c.w.Header().Set("Retry-After", "1")
		status = http.StatusServiceUnavailable
	case errors.Is(err, ingress.ErrLocalOnly):
		status, text = http.StatusServiceUnavailable, ingress.ErrLocalOnly.Error()
	case errors.Is(err, errNoTurn):
		status = http.StatusGatewayTimeout
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, text = http.StatusGatewayTimeout, "the instance did not begin to answer within the service's timeout"
	case c.broken.Load():
		status, text = http.StatusBadRequest, "the request's body is malformed or cut short"
	case c.r.Context().Err() != nil:
		// A client that has closed only its own side would read any status as the app's.
		panic(http.ErrAbortHandler)
	default:
		text = "the instance gave no valid answer"
	}
	c.beginAnswer()
	http.Error(c.w, text, status)
}
