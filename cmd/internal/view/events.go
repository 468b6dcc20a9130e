package view

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"podinit/internal/printable"
	"podinit/policy"
)

const stampLayout = "2006-01-02T15:04:05.000Z07:00"

// An Event is a stored event of a pod or a workload.
type Event struct {
	Time time.Time
	// Pod is set in a workload's event about one of its pods.
	Pod string
	policy.Note

	// text is the line as it is stored.
	text []byte
}

// ParseEvent reads a stored line. The event is not wanted if it is damaged, or older than since.
func ParseEvent(text []byte, since time.Time) (event *Event, isWanted bool) {
	event = &Event{text: text}
	return event, json.Unmarshal(text, event) == nil && !event.Time.Before(since)
}

// An EventPrinter prints events, one to a line.
type EventPrinter struct {
	out    *bufio.Writer
	asJSON bool
}

// NewEventPrinter returns a printer of text, or of events as they are stored.
func NewEventPrinter(out io.Writer, asJSON bool) EventPrinter {
	return EventPrinter{bufio.NewWriter(out), asJSON}
}

// Print prints an event, after the name of what it is about.
func (p EventPrinter) Print(e *Event, subject string) {
	if p.asJSON {
		_, _ = p.out.Write(e.text)
		return
	}
	words := []string{e.Time.Format(stampLayout), subject, string(e.Type)}
	if outcome := e.outcome(); outcome != "" {
		words = append(words, "("+printable.Field(outcome)+")")
	}
	if message := e.summary(); message != "" {
		words = append(words, "-", printable.Field(message))
	}
	_, _ = fmt.Fprintln(p.out, strings.Join(words, " "))
}

// Flush writes out what has been printed.
func (p EventPrinter) Flush() error { return p.out.Flush() }

// outcome returns the exit code and the reason, unless the reason only repeats the code.
func (e *Event) outcome() string {
	var parts []string
	if e.ExitCode != nil {
		parts = append(parts, fmt.Sprintf("exit %d", *e.ExitCode))
	}
	if !slices.Contains([]string{"", "Completed", policy.ReasonError}, e.Reason) {
		parts = append(parts, e.Reason)
	}
	return strings.Join(parts, ", ")
}

// summary returns podinit's own account of the event, and then the last line of the app's.
func (e *Event) summary() string {
	message := strings.TrimSpace(e.Message)
	lastLine := strings.LastIndexByte(message, '\n') + 1
	if e.Detail != "" && lastLine > len(e.Detail) {
		return e.Detail + ": " + message[lastLine:]
	}
	return message[lastLine:]
}
