// Package view lays out pods, images, logs and events for a person to read.
package view

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

// A Table aligns the columns of its rows.
type Table struct{ out *tabwriter.Writer }

// NewTable returns a table with its header as the first row.
func NewTable(w io.Writer, header ...string) Table {
	table := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	table.Row(header...)
	return table
}

// Row adds a row. No cell may have a tab.
func (t Table) Row(cells ...string) { _, _ = io.WriteString(t.out, strings.Join(cells, "\t")+"\n") }

// Flush writes the table.
func (t Table) Flush() error { return t.out.Flush() }

// Span writes a time in its largest one or two units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
