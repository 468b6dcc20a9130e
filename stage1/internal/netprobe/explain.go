package netprobe

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"syscall"
	"time"
	"unicode"
)

// MaxMessage bounds, in characters, what an app can put in our logs with one answer.
const MaxMessage = 200

// failure is a line for the user that still matches its cause in errors.Is.
type failure struct {
	message string
	cause   error
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.cause }

// Explain turns any error of a check into one printable line.
func Explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	switch cause := ended(ctx); {
	case errors.Is(cause, context.DeadlineExceeded):
		return &failure{"timed out", cause}
	case cause != nil:
		return &failure{"cancelled", cause}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF),
		errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return &failure{"connection closed before a whole answer came", err}
	}
	// A URL that cannot be parsed is the manifest's, so only the reason is worth saying.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return &failure{printableLine(err.Error()), err}
}

// ended is ctx.Err, but for the moment when a dial has already met the
// deadline and the context's own timer has yet to fire.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// printableLine keeps the start of text's first line, safe for a terminal.
func printableLine(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	line := []rune(strings.TrimSpace(text))
	if len(line) > MaxMessage {
		line = append(line[:MaxMessage-1], '…')
	}
	for i, r := range line {
		if unicode.IsSpace(r) {
			line[i] = ' '
		} else if !unicode.IsPrint(r) {
			line[i] = unicode.ReplacementChar
		}
	}
	return string(line)
}
