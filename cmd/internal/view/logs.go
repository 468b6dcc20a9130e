package view

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"podinit/internal/api"
)

// LogOptions say which lines of a log to print, and how.
type LogOptions struct {
	// Since leaves out what is older, and Until, unless it is zero, what is newer.
	Since, Until time.Time
	// Tail is how many of the lines before the first CaughtUp are printed. It is negative for all.
	Tail             int
	Timestamps, JSON bool
}

// A LogPrinter joins the stored pieces of apps' lines, and prints them. It keeps stdout and stderr apart, and in order.
type LogPrinter struct {
	options LogOptions
	joiner  api.LogJoiner
	// held are the lines among which Tail is yet to choose.
	held []api.JoinedLine
	// skipped holds the origins of the unfinished lines that are not printed, as Since or Tail may decide.
	skipped map[logOrigin]bool

	stdout, stderr io.Writer
	// out buffers the one of the two that stream names.
	out       *bufio.Writer
	stream    string
	nameWidth int
	// open is the origin of the unfinished line that was printed last, after a prefix. It is zero if there is none.
	open logOrigin
}

type logOrigin struct{ pod, app, stream string }

func originOf(line api.JoinedLine) logOrigin { return logOrigin{line.Source, line.App, line.Stream} }

// NewLogPrinter returns a printer that shows no names until FitName is called.
func NewLogPrinter(stdout, stderr io.Writer, options LogOptions) *LogPrinter {
	return &LogPrinter{
		options: options,
		skipped: map[logOrigin]bool{},
		stdout:  stdout,
		stderr:  stderr,
		out:     bufio.NewWriter(stdout),
		stream:  "stdout",
	}
}

// FitName has each line start with its app's name, in a column that is wide enough for this one.
func (p *LogPrinter) FitName(name string) { p.nameWidth = max(p.nameWidth, len(name)) }

// Add takes a stored piece of a line. pod is empty unless the pod is a workload's.
func (p *LogPrinter) Add(pod string, piece api.LogLine) { p.joiner.Add(pod, piece, p.take) }

// CaughtUp prints all that has been added, even unfinished lines. Tail applies no further.
func (p *LogPrinter) CaughtUp() error {
	p.joiner.Unfinished(p.take)
	p.dropAllButTail()
	for _, line := range p.held {
		p.print(line)
	}
	p.held, p.options.Tail = nil, -1
	return p.out.Flush()
}

// Close ends the output.
func (p *LogPrinter) Close() error {
	p.endOpenLine()
	return p.out.Flush()
}

// take prints, holds or drops a line.
func (p *LogPrinter) take(line api.JoinedLine) {
	if line.Unfinished && line.Repeated == 0 {
		p.skipped[originOf(line)] = true
	}
	switch {
	case line.Time.Before(p.options.Since):
	case !p.options.Until.IsZero() && line.Time.After(p.options.Until):
	case p.options.Tail < 0:
		p.print(line)
	default:
		p.held = append(p.held, line)
		// Dropping in batches keeps the copying linear.
		const slack = 4096
		if len(p.held)-slack > 2*min(p.options.Tail, 1<<30) {
			p.dropAllButTail()
		}
	}
}

func (p *LogPrinter) dropAllButTail() {
	if p.options.Tail >= 0 {
		p.held = slices.Delete(p.held, 0, max(0, len(p.held)-p.options.Tail))
	}
}

func (p *LogPrinter) print(line api.JoinedLine) {
	if origin := originOf(line); p.skipped[origin] {
		delete(p.skipped, origin)
		line.Repeated = 0
	}
	switch {
	case p.options.JSON:
		p.printJSON(line)
	case p.options.Timestamps || p.nameWidth > 0:
		p.printPrefixed(line)
	default:
		p.switchTo(line.Stream)
		_, _ = p.out.WriteString(line.Message[line.Repeated:])
		if !line.Partial {
			_ = p.out.WriteByte('\n')
		}
	}
}

// A podLogLine is what `logs -o json` prints.
type podLogLine struct {
	Pod string `json:"pod,omitempty"`
	api.LogLine
}

func (p *LogPrinter) printJSON(line api.JoinedLine) {
	line.Message = line.Message[line.Repeated:]
	if line.Message == "" && line.Partial {
		return
	}
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(podLogLine{line.Source, line.LogLine})
}

// printPrefixed continues an unfinished line in place. If another line has come
// between, it prints the line again from its start, so that none is ever split.
func (p *LogPrinter) printPrefixed(line api.JoinedLine) {
	origin := originOf(line)
	switch {
	case line.Repeated > 0 && p.open == origin:
		_, _ = p.out.WriteString(line.Message[line.Repeated:])
	case line.Repeated > 0 && line.Repeated == len(line.Message):
		// Only its end is new, and it was ended when the other line came.
		return
	default:
		p.endOpenLine()
		p.switchTo(line.Stream)
		p.printPrefix(line)
		_, _ = p.out.WriteString(line.Message)
	}
	p.open = origin
	if !line.Unfinished {
		p.endOpenLine()
	}
}

func (p *LogPrinter) printPrefix(line api.JoinedLine) {
	if p.options.Timestamps {
		_, _ = p.out.WriteString(line.Time.Format(stampLayout) + " ")
	}
	if p.nameWidth > 0 {
		_, _ = fmt.Fprintf(p.out, "%-*s | ", p.nameWidth, strings.TrimPrefix(line.Source+"/"+line.App, "/"))
	}
}

func (p *LogPrinter) endOpenLine() {
	if p.open != (logOrigin{}) {
		_ = p.out.WriteByte('\n')
	}
	p.open = logOrigin{}
}

func (p *LogPrinter) switchTo(stream string) {
	if stream == p.stream {
		return
	}
	_ = p.out.Flush()
	p.stream = stream
	if stream == "stderr" {
		p.out.Reset(p.stderr)
	} else {
		p.out.Reset(p.stdout)
	}
}
