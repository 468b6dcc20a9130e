package control

import (
	"errors"
	"net"
	"net/url"
	"os"
	"time"
)

var (
	// ErrNotListening means that the server's process is alive, but is still being set up or is being cleared up.
	ErrNotListening = errors.New("its socket is not open")
	// ErrCutShort means that the connection ended before the answer did. The request may have been acted on.
	ErrCutShort = errors.New("its answer was cut short")
	// ErrNotHTTP means that the server answered in another protocol.
	ErrNotHTTP = errors.New("it speaks another protocol")
)

// A StatusError is a server's refusal of a request.
type StatusError struct {
	Status  int
	Message string
}

func (e *StatusError) Error() string { return e.Message }

// HasStatus reports whether err is a refusal with that status.
func HasStatus(err error, status int) bool {
	refusal, is := errors.AsType[*StatusError](err)
	return is && refusal.Status == status
}

const (
	dialInterval = 5 * time.Millisecond
	// A server that has too many clients is asked again at busyInterval, for up to
	// busyTimeout. It drops a silent client well within that.
	busyInterval = 50 * time.Millisecond
	busyTimeout  = 2 * ClientTimeout
)

// A Client sends requests to the socket in a directory.
type Client struct {
	Dir string
	// Absent is called when a dial has failed. It says why no server will ever answer, or is nil if one yet may.
	Absent func() error
	// DialTimeout bounds the wait for a server that is not listening. With zero, there is one try.
	DialTimeout time.Duration
}

// A Request is what a Client sends.
type Request struct {
	// Route is as in "GET /v1/status".
	Route string
	Query url.Values
	Body  []byte
	// Deadline, unless zero, is when the client gives up with os.ErrDeadlineExceeded.
	// It stays on the response's connection.
	Deadline time.Time
	// Confirm holds the body back until the server asks for it, so that a server which is suspended does not
	// act on the request long after its client has left. The deadline then covers only that wait.
	Confirm bool
	// MaxFiles is the most descriptors that the response may carry.
	MaxFiles int
}

// Dial connects to the socket. It fails with Absent's error, or with ErrNotListening.
func (c Client) Dial() (*net.UnixConn, error) {
	deadline := time.Now().Add(c.DialTimeout)
	for {
		conn, err := connect(c.Dir)
		if err == nil {
			return conn, nil
		}
		if err := c.Absent(); err != nil {
			return nil, err
		}
		if !time.Now().Before(deadline) {
			return nil, ErrNotListening
		}
		time.Sleep(dialInterval)
	}
}

// Call sends a request, and returns the whole body of the answer.
func (c Client) Call(request Request) ([]byte, error) {
	response, err := c.Open(request)
	if err != nil {
		return nil, err
	}
	defer response.Close()
	return response.ReadBody()
}

// Open is OpenOnce, but asks again while the server has too many clients.
func (c Client) Open(request Request) (*Response, error) {
	limit := time.Now().Add(busyTimeout)
	if !request.Deadline.IsZero() && request.Deadline.Before(limit) {
		limit = request.Deadline
	}
	for {
		response, err := c.OpenOnce(request)
		// A try at the very deadline would fail as if the server were silent.
		if !HasStatus(err, StatusServiceUnavailable) || time.Until(limit) < 2*busyInterval {
			return response, err
		}
		time.Sleep(busyInterval)
	}
}

// OpenOnce sends a request, and returns once the answer has begun. The caller closes the
// response. A status from 400 up is a *StatusError.
func (c Client) OpenOnce(request Request) (*Response, error) {
	if !request.Deadline.IsZero() {
		c.DialTimeout = min(c.DialTimeout, time.Until(request.Deadline))
	}
	conn, err := c.Dial()
	if err != nil {
		return nil, err
	}
	response := newResponse(conn, request.MaxFiles)
	if err := request.send(response); err != nil {
		response.closeFiles()
		response.Close()
		return nil, err
	}
	return response, nil
}

// send writes the request, and reads the head of the response. It ignores a failed
// write, since a refusal may come before the server has read everything.
func (r *Request) send(response *Response) error {
	conn, line := response.Conn, r.Route
	if len(r.Query) > 0 {
		line += "?" + r.Query.Encode()
	}
	line += " HTTP/1.1"
	_ = conn.SetDeadline(r.Deadline)
	if !r.Confirm {
		_, _ = conn.Write(append(appendHead(nil, line, "Host: pod", contentLength(r.Body)), r.Body...))
		return response.readHead()
	}
	_, _ = conn.Write(appendHead(nil, line, "Host: pod", contentLength(r.Body), "Expect: 100-continue"))
	if err := response.readHead(); err != nil || response.Status != StatusContinue {
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	_, _ = conn.Write(r.Body)
	return response.readHead()
}

// ReadError gives the error of a failed read from a server: os.ErrDeadlineExceeded, or else ErrCutShort.
func ReadError(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return os.ErrDeadlineExceeded
	}
	return ErrCutShort
}
