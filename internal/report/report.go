// Package report writes podinit's own messages and events, in every process: the
// command line, the launcher, PID 1, a controller and podinit-oci.
//
// A [Reporter] formats messages. Code that only warns takes a func(error), and is
// given the reporter's Warn. A process with an event loop has a [Queued] one.
package report

import (
	"fmt"
	"io"
	"os"
	"sync"
)

// Level is how much a message matters.
type Level int

// The levels. Info is the zero value.
const (
	Debug Level = iota - 1
	Info
	Warning
	Error
)

// String is the level's name in a JSON line.
func (l Level) String() string { return [...]string{"debug", "info", "warning", "error"}[l-Debug] }

// LevelFor returns the least level that is written with or without --quiet.
func LevelFor(quiet bool) Level {
	if quiet {
		return Warning
	}
	return Info
}

// Options say which messages a Reporter writes, and how. The zero value is plain text, without Debug.
type Options struct {
	Format Format
	// Level is the least that is written. It is Warning for --quiet.
	Level Level
	// Colour marks text with terminal escapes.
	Colour bool
	// Pod names the source of each message, where several pods share one output.
	Pod string
	// OnWarning, if set, also gets each warning and error, to record it as an event.
	OnWarning func(message string)
}

// A Reporter writes each message with one call of Write. It is safe for concurrent
// use, and blocks only if its writer does.
type Reporter struct {
	options Options

	mu  sync.Mutex
	out io.Writer
}

// New returns a reporter that writes to out.
func New(out io.Writer, options Options) *Reporter { return &Reporter{out: out, options: options} }

// Stderr returns a reporter that writes plain text to stderr.
func Stderr() *Reporter { return New(os.Stderr, Options{}) }

// Enabled reports whether messages of that level are written.
func (r *Reporter) Enabled(level Level) bool { return level >= r.options.Level }

// Log writes one message. As text, it follows "podinit: " or "podinit: warning: ".
func (r *Reporter) Log(level Level, message string) {
	if r.Enabled(level) {
		r.write(r.options.line(level, message))
	}
	if level >= Warning && r.options.OnWarning != nil {
		r.options.OnWarning(message)
	}
}

// Print writes text that has its own form, such as a manifest's problems or a pod's
// closing report. As text it gets no prefix, and as JSON it is one message.
func (r *Reporter) Print(level Level, text string) {
	if r.Enabled(level) {
		r.write(r.options.block(level, text))
	}
}

// Debugf logs at level Debug.
func (r *Reporter) Debugf(format string, args ...any) { r.Log(Debug, fmt.Sprintf(format, args...)) }

// Infof logs at level Info.
func (r *Reporter) Infof(format string, args ...any) { r.Log(Info, fmt.Sprintf(format, args...)) }

// Warnf logs at level Warning.
func (r *Reporter) Warnf(format string, args ...any) { r.Log(Warning, fmt.Sprintf(format, args...)) }

// Warn logs an error that podinit carries on after.
func (r *Reporter) Warn(err error) { r.Log(Warning, err.Error()) }

// Error logs an error that ends the command.
func (r *Reporter) Error(err error) { r.Log(Error, err.Error()) }

func (r *Reporter) write(lines []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = r.out.Write(lines)
}
