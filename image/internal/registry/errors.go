package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"podinit/image"
)

const (
	longestRetryAfter = 30 * time.Second
	longestMessage    = 1000
	// statusClientClosed is nginx's, for a request that a proxy in front of it gave up.
	statusClientClosed = 499
)

var errStalled = errors.New("the server stopped sending")

// A busyError is a response that says to come back later, and perhaps when.
type busyError struct {
	error
	delay time.Duration
}

func (b *busyError) Unwrap() error { return b.error }

// A lostConnection is a failure after a connection was made, and before a response began.
type lostConnection struct{ error }

// A cutOff is a failure in the middle of a response.
type cutOff struct{ error }

func (c cutOff) Error() string { return "the download was cut off: " + c.error.Error() }

// statusError describes a response that is no success, and closes it.
func statusError(response *http.Response) error {
	defer func() { _ = response.Body.Close() }()
	if answer, ok := errors.AsType[*transport.Error](transport.CheckError(response)); ok {
		return answer
	}
	// The body was too long, or was cut off.
	return &transport.Error{StatusCode: response.StatusCode}
}

func isBusy(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		(status >= statusClientClosed && status != http.StatusNotImplemented)
}

// retryAfter reads that header, which holds seconds or a date. A date is by the server's clock, if it tells the time.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	// A number that is out of range comes back as the largest.
	seconds, _ := strconv.ParseUint(value, 10, 16)
	delay := time.Duration(seconds) * time.Second
	if date, err := http.ParseTime(value); err == nil {
		if sent, err := http.ParseTime(header.Get("Date")); err == nil {
			now = sent
		}
		delay = max(date.Sub(now), 0)
	}
	return min(delay, longestRetryAfter)
}

// isTransient reports whether trying again might help. A server that cannot be
// reached at all is not waited for, unless it has answered before.
func isTransient(err error, answeredBefore bool) bool {
	_, busy := errors.AsType[*busyError](err)
	_, lost := errors.AsType[lostConnection](err)
	_, cut := errors.AsType[cutOff](err)
	if busy || lost || cut {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return answeredBefore
	}
	return errors.Is(err, errStalled) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || os.IsTimeout(err)
}

// explain words a failure for the user. It drops URLs, which may be signed.
func (e *endpoint) explain(err error) error {
	const where = "for it under registries in the operator's file (--config)"
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch answer, answered := errors.AsType[*transport.Error](err); {
	case answered:
		err = e.explainAnswer(answer)
	case notTLS || errors.Is(err, http.ErrSchemeMismatch):
		err = errors.New("it speaks plain HTTP; to allow that, set plainHTTP " + where)
	case untrusted:
		err = fmt.Errorf("%w; to trust it, set caFile %s", err, where)
	}
	// The library may quote a whole answer.
	if text := err.Error(); len(text) > longestMessage || strings.ContainsFunc(text, unicode.IsControl) {
		err = fmt.Errorf("%.*q", longestMessage, text)
	}
	if e.mirrored != "" {
		return fmt.Errorf("mirror %s: %w", e.host, err)
	}
	return fmt.Errorf("%s: %w", e.host, err)
}

func (e *endpoint) explainAnswer(answer *transport.Error) error {
	text := strconv.Itoa(answer.StatusCode)
	if meaning := http.StatusText(answer.StatusCode); meaning != "" {
		text += " " + strings.ToLower(meaning)
	}
	if len(answer.Errors) > 0 {
		text += fmt.Sprintf(" (%.200q)", answer.Errors[0].Message)
	}
	switch denied := answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden; {
	case denied && e.login.source == "":
		text += "; check the name, or log in with `docker login " + image.CanonicalHost(e.host) + "`"
	case denied:
		text += "; check the name and the stored login, which came from " + e.login.source
	}
	return errors.New(text)
}
