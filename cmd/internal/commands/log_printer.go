package commands

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/internal/api"
)

// A logPrinter keeps stdout and stderr apart, and in order.
type logPrinter struct {
	c                  *cli.Context
	out                *bufio.Writer
	stream             string
	nameWidth          int
	asJSON, timestamps bool
	// open is the origin of the unfinished line that was printed last, after a prefix. It is zero if there is none.
	open logOrigin
}

type logOrigin struct{ pod, app, stream string }

func newLogPrinter(c *cli.Context, nameWidth int, asJSON bool) *logPrinter {
	return &logPrinter{
		c:          c,
		out:        bufio.NewWriter(c.App.Writer),
		stream:     "stdout",
		nameWidth:  nameWidth,
		asJSON:     asJSON,
		timestamps: c.Bool("timestamps"),
	}
}

func (p *logPrinter) print(line api.JoinedLine) {
	switch {
	case p.asJSON:
		p.printJSON(line)
	case p.timestamps || p.nameWidth > 0:
		p.printPrefixed(line)
	default:
		p.switchTo(line.Stream)
		_, _ = p.out.WriteString(line.Message[line.Repeated:])
		if !line.Partial {
			_ = p.out.WriteByte('\n')
		}
	}
}

func (p *logPrinter) printJSON(line api.JoinedLine) {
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
func (p *logPrinter) printPrefixed(line api.JoinedLine) {
	origin := logOrigin{line.Source, line.App, line.Stream}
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

func (p *logPrinter) printPrefix(line api.JoinedLine) {
	if p.timestamps {
		_, _ = p.out.WriteString(line.Time.Format(stampLayout) + " ")
	}
	if p.nameWidth > 0 {
		_, _ = fmt.Fprintf(p.out, "%-*s | ", p.nameWidth, strings.TrimPrefix(line.Source+"/"+line.App, "/"))
	}
}

func (p *logPrinter) endOpenLine() {
	if p.open != (logOrigin{}) {
		_ = p.out.WriteByte('\n')
	}
	p.open = logOrigin{}
}

func (p *logPrinter) switchTo(stream string) {
	if stream == p.stream {
		return
	}
	_ = p.out.Flush()
	p.stream = stream
	if stream == "stderr" {
		p.out.Reset(p.c.App.ErrWriter)
	} else {
		p.out.Reset(p.c.App.Writer)
	}
}

// close ends the output.
func (p *logPrinter) close() error {
	p.endOpenLine()
	return p.out.Flush()
}
