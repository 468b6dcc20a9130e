package report

import (
	"fmt"
	"strings"
	"time"

	"podinit/internal/logs"
)

// Format is the form of a message.
type Format int

const (
	// Text is "podinit: warning: MESSAGE".
	Text Format = iota
	// JSON is an object with time, level and message, for --log-format json.
	JSON
	// RuncText is the form of runc's log, `time="…" level=warning msg="…"`, for podinit-oci.
	RuncText
	// RuncJSON is an object with level, msg and time. containerd reads a runtime's errors from it.
	RuncJSON
	// Journal is Text with a priority such as "<3>" before each line, for systemd's journal.
	Journal
)

// FormatFor returns the format of messages that goes with a value of --log-format.
func FormatFor(logFormat string) Format {
	switch logs.Format(logFormat) {
	case logs.JSON:
		return JSON
	case logs.Journal:
		return Journal
	default:
		return Text
	}
}

// prioritised gives each line of text the syslog priority of its level: debug, notice, warning or err.
func prioritised(level Level, text string) (lines []byte) {
	priority := [...]string{"<7>", "<5>", "<4>", "<3>"}[level-Debug]
	for line := range strings.SplitSeq(text, "\n") {
		lines = append(lines, priority+line+"\n"...)
	}
	return lines
}

// The terminal escapes for colour.
const (
	bold    = "\x1b[1m"
	boldRed = "\x1b[1;31m"
	reset   = "\x1b[0m"
)

type jsonMessage struct {
	Pod     string    `json:"pod,omitempty"`
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

type runcMessage struct {
	Level   string `json:"level"`
	Message string `json:"msg"`
	Time    string `json:"time"`
}

// line formats a message as [Reporter.Log] writes it.
func (o Options) line(level Level, message string) []byte {
	now := time.Now()
	switch o.Format {
	case JSON:
		return logs.AppendJSON(nil, jsonMessage{o.Pod, now.UTC(), level.String(), message})
	case Journal:
		return prioritised(level, message)
	case RuncJSON:
		return logs.AppendJSON(nil, runcMessage{level.String(), message, now.Format(time.RFC3339)})
	case RuncText:
		return fmt.Appendf(nil, "time=%q level=%s msg=%q\n", now.Format(time.RFC3339), level, message)
	}
	prefix := "podinit: "
	if o.Colour {
		prefix = bold + "podinit:" + reset + " "
	}
	if o.Pod != "" {
		prefix += o.Pod + ": "
	}
	if level == Warning {
		prefix += "warning: "
	}
	return []byte(prefix + message + "\n")
}

// block formats text as [Reporter.Print] writes it. With colour, an error's first line is red.
func (o Options) block(level Level, text string) []byte {
	text = strings.TrimSuffix(text, "\n")
	if o.Format != Text {
		return o.line(level, text)
	}
	text += "\n"
	if o.Colour && level == Error {
		text = boldRed + strings.Replace(text, "\n", reset+"\n", 1)
	}
	return []byte(text)
}
