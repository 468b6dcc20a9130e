package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Problem is one thing wrong with a manifest.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// String gives "file:line:col: field: problem".
func (p Problem) String() string {
	if p.Field == "" {
		return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
	}
	return fmt.Sprintf("%s:%d:%d: %s: %s", p.File, p.Line, p.Column, p.Field, p.Message)
}

// Problems lists all that is wrong with a manifest, in file order.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// A place is a field's path and where the manifest wrote it. For a field that
// is not written, the position is that of the nearest thing around it.
type place struct {
	path string
	position
	node *node
}

// field steps into a map, by the first of the spellings that is written.
func (p place) field(spellings ...string) place {
	for _, name := range spellings {
		if e := p.node.lookup(name); e != nil {
			return p.enter(e)
		}
	}
	return place{path: joinPath(p.path, spellings[0]), position: p.position}
}

func (p place) enter(e *entry) place {
	return place{path: joinPath(p.path, e.key), position: e.value.position, node: e.value}
}

func (p place) index(i int) place {
	item := place{path: p.path + "[" + strconv.Itoa(i) + "]", position: p.position}
	if p.node != nil && i < len(p.node.items) {
		item.node = p.node.items[i]
		item.position = item.node.position
	} else if p.node != nil && i < len(p.node.entries) {
		return p.enter(&p.node.entries[i])
	}
	return item
}

func (p place) written() bool { return p.node != nil && p.node.kind != nullKind }

func joinPath(parent, name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 {
		name = quoted
	}
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// maxProblems bounds the report on a file that is no manifest at all.
const maxProblems = 200

// findings collects the errors and warnings of one file.
type findings struct {
	file             string
	errors, warnings Problems
	// unreadable holds the paths that did not decode, whose zero values would
	// otherwise draw a second, misleading error.
	unreadable map[string]bool
}

func (f *findings) errorf(at place, format string, args ...any) {
	for path := at.path; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
		if f.unreadable[path] {
			return
		}
	}
	switch {
	case len(f.errors) < maxProblems:
		f.errors = append(f.errors, f.problem(at, fmt.Sprintf(format, args...)))
	case len(f.errors) == maxProblems:
		f.errors = append(f.errors, f.problem(place{position: at.position}, "too many errors; the rest are not shown"))
	}
}

// unreadablef reports a value that could not be decoded.
func (f *findings) unreadablef(at place, format string, args ...any) {
	f.errorf(at, format, args...)
	f.silence(at.path)
}

func (f *findings) silence(path string) {
	if f.unreadable == nil {
		f.unreadable = map[string]bool{}
	}
	f.unreadable[path] = true
}

func (f *findings) full() bool { return len(f.errors) > maxProblems }

func (f *findings) warnf(at place, format string, args ...any) {
	f.warnings = append(f.warnings, f.problem(at, fmt.Sprintf(format, args...)))
}

func (f *findings) problem(at place, message string) Problem {
	return Problem{File: f.file, Line: max(at.line, 1), Column: max(at.column, 1), Field: at.path, Message: message}
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return ps
}
