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
	file, path string
	position
	node *node
}

// field steps into a map, by the first of the spellings that is written.
func (p place) field(spellings ...string) place {
	for _, name := range spellings {
		if e := p.node.lookup(name); e != nil && e.value.kind != nullKind {
			return p.enter(e)
		}
	}
	if e := p.node.lookup(spellings[0]); e != nil {
		return p.enter(e)
	}
	return place{file: p.file, path: joinPath(p.path, spellings[0]), position: p.position}
}

// enter points at a scalar itself, but at the key of anything else, which in
// YAML may start lines below.
func (p place) enter(e *entry) place {
	at := place{file: p.file, path: joinPath(p.path, e.key), position: e.value.position, node: e.value}
	if kind := e.value.kind; kind == listKind || kind == mapKind || kind == nullKind {
		at.position = e.keyAt
	}
	return at.traced()
}

// traced follows a value back to where the user wrote it.
func (p place) traced() place {
	if from := p.node.origin; from != nil {
		p.file, p.path = from.file, from.path
	}
	return p
}

func (p place) index(i int) place {
	item := place{file: p.file, path: p.path + "[" + strconv.Itoa(i) + "]", position: p.position}
	if p.node != nil && i < len(p.node.items) {
		item.node = p.node.items[i]
		item.position = item.node.position
		return item.traced()
	} else if p.node != nil && i < len(p.node.entries) {
		return p.enter(&p.node.entries[i])
	}
	return item
}

func (p place) written() bool { return p.node != nil && p.node.kind != nullKind }

func joinPath(parent, name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		name = strconv.Quote(name)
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
	switch {
	case f.silenced(at):
	case len(f.errors) < maxProblems:
		f.errors = append(f.errors, f.problem(at, fmt.Sprintf(format, args...)))
	case len(f.errors) == maxProblems:
		f.errors = append(
			f.errors,
			f.problem(place{file: at.file, position: at.position}, "too many errors; the rest are not shown"),
		)
	}
}

// silenced reports whether the value, or one around it, did not decode.
func (f *findings) silenced(at place) bool {
	for path := at.path; path != "" && f.unreadable != nil; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
		if f.unreadable[path] {
			return true
		}
	}
	return false
}

// doubtful reports whether any of a map's fields is silenced, so that a check
// that reads them has nothing to go on.
func (f *findings) doubtful(owner place, fields ...string) bool {
	return f.unreadable != nil &&
		slices.ContainsFunc(fields, func(name string) bool { return f.silenced(owner.field(name)) })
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

// add takes in the findings of another document.
func (f *findings) add(other *findings) {
	f.errors = append(f.errors, other.errors[:min(len(other.errors), max(0, maxProblems+1-len(f.errors)))]...)
	f.warnings = append(f.warnings, other.warnings...)
}

func (f *findings) full() bool { return len(f.errors) > maxProblems }

func (f *findings) warnf(at place, format string, args ...any) {
	f.warnings = append(f.warnings, f.problem(at, fmt.Sprintf(format, args...)))
}

func (f *findings) problem(at place, message string) Problem {
	return Problem{
		File:    cmp.Or(at.file, f.file),
		Line:    max(at.line, 1),
		Column:  max(at.column, 1),
		Field:   displayable(at.path),
		Message: displayable(message),
	}
}

// displayable keeps text from the manifest to one safe line of bounded length.
func displayable(text string) string {
	const kept = 500
	if len(text) > 2*kept {
		text = strings.ToValidUTF8(text[:kept]+" ... "+text[len(text)-kept:], "")
	}
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return slices.Compact(ps)
}
