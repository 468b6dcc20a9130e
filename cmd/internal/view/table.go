// Package view lays out pods, images, logs and events for a person to read.
package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"podinit/manifest"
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

// A NamespacedTable has a first column of namespaces, unless all of its rows are of the default one.
type NamespacedTable struct {
	w           io.Writer
	rows        [][]string
	showsColumn bool
}

// NewNamespacedTable returns a table with that header after NAMESPACE.
func NewNamespacedTable(w io.Writer, header ...string) *NamespacedTable {
	return &NamespacedTable{w: w, rows: [][]string{append([]string{"NAMESPACE"}, header...)}}
}

// Row adds a row. An empty namespace is the default one.
func (t *NamespacedTable) Row(namespace string, cells ...string) {
	namespace = cmp.Or(namespace, manifest.DefaultNamespace)
	t.showsColumn = t.showsColumn || namespace != manifest.DefaultNamespace
	t.rows = append(t.rows, append([]string{namespace}, cells...))
}

// Flush writes the table, with the rows of each namespace together.
func (t *NamespacedTable) Flush() error {
	first := 1
	if t.showsColumn {
		first = 0
	}
	table := NewTable(t.w, t.rows[0][first:]...)
	var namespaces []string
	for _, row := range t.rows[1:] {
		namespaces = append(namespaces, row[0])
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		for _, row := range t.rows[1:] {
			if row[0] == namespace {
				table.Row(row[first:]...)
			}
		}
	}
	return table.Flush()
}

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
