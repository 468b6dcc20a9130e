package document

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"podinit/internal/order"
	"podinit/internal/printable"
)

// Problem is one thing wrong with a file.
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

// Problems lists all that is wrong with a file, in file order.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// MaxProblems bounds the report on a file that is something else altogether.
const MaxProblems = 200

// Findings collects the errors and warnings of one file.
type Findings struct {
	File             string
	Errors, Warnings Problems
	// unreadable holds the paths that did not decode, whose zero values would
	// otherwise draw a second, misleading error.
	unreadable map[string]bool
}

// countsAsLeftOut is the warning for a key with no value. An error about the same field replaces it.
const countsAsLeftOut = "has no value, so it counts as left out; fill it in or remove it"

// Errorf records an error about a value, unless the value is Silenced or the report is Full.
func (f *Findings) Errorf(at Place, format string, args ...any) {
	switch {
	case f.Silenced(at):
	case len(f.Errors) < MaxProblems:
		f.Errors = append(f.Errors, f.problem(at, fmt.Sprintf(format, args...)))
		withdrawn := f.problem(at, countsAsLeftOut)
		f.Warnings = slices.DeleteFunc(f.Warnings, func(p Problem) bool { return p == withdrawn })
	case len(f.Errors) == MaxProblems:
		last := f.problem(at, "too many errors; the rest are not shown")
		last.Field = ""
		f.Errors = append(f.Errors, last)
	}
}

// Unparsable records why the file could not be parsed.
func (f *Findings) Unparsable(err *SyntaxError) {
	f.Errorf(Place{}.MovedTo(err.Position), "%s", err.Message)
}

// Silenced reports whether the value, or one around it, did not decode.
func (f *Findings) Silenced(at Place) bool {
	if f.unreadable == nil {
		return false
	}
	for path := at.Path(); path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
		if f.unreadable[path] {
			return true
		}
	}
	return false
}

// Doubtful reports whether any of a map's fields is silenced, so that a check
// that reads them has nothing to go on.
func (f *Findings) Doubtful(owner Place, fields ...string) bool {
	if f.unreadable == nil {
		return false
	}
	for _, name := range fields {
		// A value that a reader has put there has the path of its origin.
		if f.Silenced(owner.Field(name)) || f.unreadable[JoinPath(owner.Path(), name)] {
			return true
		}
	}
	return false
}

// Unreadablef reports a value that could not be decoded, and silences further errors about it.
func (f *Findings) Unreadablef(at Place, format string, args ...any) {
	f.Errorf(at, format, args...)
	f.Silence(at)
}

// Silence drops later errors about a value, and about those inside it.
func (f *Findings) Silence(at Place) { f.silence(at.Path()) }

// SilenceField is Silence for a field of a map, which need not be written.
func (f *Findings) SilenceField(owner Place, name string) { f.silence(JoinPath(owner.Path(), name)) }

func (f *Findings) silence(path string) {
	if f.unreadable == nil {
		f.unreadable = map[string]bool{}
	}
	f.unreadable[path] = true
}

// Add takes in the findings of another document.
func (f *Findings) Add(other *Findings) {
	f.Errors = append(f.Errors, other.Errors[:min(len(other.Errors), max(0, MaxProblems+1-len(f.Errors)))]...)
	f.Warnings = append(f.Warnings, other.Warnings...)
}

// Full reports whether further errors are dropped, so that checking can stop.
func (f *Findings) Full() bool { return len(f.Errors) > MaxProblems }

// Warnf records a warning about a value.
func (f *Findings) Warnf(at Place, format string, args ...any) {
	f.Warnings = append(f.Warnings, f.problem(at, fmt.Sprintf(format, args...)))
}

func (f *Findings) problem(at Place, message string) Problem {
	return Problem{
		File:    cmp.Or(at.File(), f.File),
		Line:    max(at.Position().Line, 1),
		Column:  max(at.Position().Column, 1),
		Field:   Displayable(at.Path()),
		Message: Displayable(message),
	}
}

// Displayable keeps text from a file to one safe line of bounded length.
func Displayable(text string) string {
	const kept = 500
	if len(text) > 2*kept {
		text = strings.ToValidUTF8(text[:kept]+" ... "+text[len(text)-kept:], "")
	}
	return printable.Field(text)
}

// Sorted puts the problems in file order, in place, and drops repeats.
func (ps Problems) Sorted() Problems {
	order.By(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return slices.Compact(ps)
}

// SilencedInside reports whether any value inside the map did not decode.
func (f *Findings) SilencedInside(at Place) bool {
	for path := range f.unreadable {
		if strings.HasPrefix(path, at.Path()+".") {
			return true
		}
	}
	return false
}

// HasErrorsWithin reports whether there is an error about the value, or about one inside it.
func (f *Findings) HasErrorsWithin(at Place) bool {
	return slices.ContainsFunc(f.Errors, func(p Problem) bool { return strings.HasPrefix(p.Field, at.Path()) })
}

// Err returns the errors as Problems in file order, or nil if there are none.
func (f *Findings) Err() error {
	if len(f.Errors) == 0 {
		return nil
	}
	return f.Errors.Sorted()
}
