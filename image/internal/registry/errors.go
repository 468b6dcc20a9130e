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

	"podinit/image"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	longestRetryAfter = 30 * time.Second
	longestFault      = 1000
)

var errStalled = errors.New("the server stopped sending")

// A refusal is an answer other than success.
type refusal struct {
	error
	retryAfter string
}

func (r *refusal) Unwrap() error { return r.error }

// A cutOff is a failure in the middle of an answer.
type cutOff struct{ error }

func (c cutOff) Error() string { return "the download was cut off: " + c.error.Error() }

// isPassing reports whether trying again might help. A server that cannot be
// reached at all is not waited for, unless it has answered before.
func isPassing(err error, answeredBefore bool) bool {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		code := answer.StatusCode
		return code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
			(code >= 500 && code != http.StatusNotImplemented)
	}
	if _, ok := errors.AsType[cutOff](err); ok {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return answeredBefore
	}
	return errors.Is(err, errStalled) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || os.IsTimeout(err)
}

func askedDelay(err error) time.Duration {
	if r, ok := errors.AsType[*refusal](err); ok {
		seconds, _ := strconv.ParseUint(r.retryAfter, 10, 16)
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	}
	return 0
}

// explain words a failure for the user. It drops URLs, which may be signed.
func (e *endpoint) explain(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch answer, answered := errors.AsType[*transport.Error](err); {
	case answered:
		err = e.explainAnswer(answer)
	case notTLS || errors.Is(err, http.ErrSchemeMismatch):
		err = errors.New(
			"it speaks plain HTTP; to allow that, " +
				"set plainHTTP for it under registries in the operator's file (--config)",
		)
	case untrusted:
		err = fmt.Errorf("%w; to trust it, set caFile for it under registries in the operator's file (--config)", err)
	}
	// The library may quote a whole answer.
	if text := err.Error(); len(text) > longestFault || strings.ContainsFunc(text, unicode.IsControl) {
		err = fmt.Errorf("%.*q", longestFault, text)
	}
	if e.isMirror {
		return fmt.Errorf("mirror %s: %w", e.host, err)
	}
	return fmt.Errorf("%s: %w", e.host, err)
}

func (e *endpoint) explainAnswer(answer *transport.Error) error {
	text := strconv.Itoa(answer.StatusCode) + " " + strings.ToLower(http.StatusText(answer.StatusCode))
	if len(answer.Errors) > 0 {
		text += fmt.Sprintf(" (%.200q)", answer.Errors[0].Message)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	switch denied := answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden; {
	case denied && e.anonymous:
		text += "; check the name, or log in with `docker login " + image.CanonicalHost(e.host) + "`"
	case denied:
		text += "; check the name and the stored login"
	}
	return errors.New(text)
}
