// Package envfile reads files of variables in Compose's syntax. Compose's own reader is too heavy for the core, so a
// test holds this one to it. No error repeats the file's text, which may be a secret.
package envfile

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"podinit/internal/document"
)

// MaxBytes bounds a file, and its values once they are expanded.
const MaxBytes = 1 << 20

// A Variable is one assignment of a file.
type Variable struct{ Name, Value string }

// A Lookup finds a variable that is set outside the file. It wins over the file's own in a reference.
type Lookup func(name string) (value string, set bool)

// ReadFile reads as much of a regular file as Parse needs. A FIFO in its place cannot hold it up.
func ReadFile(name string) ([]byte, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// Parse returns a file's variables in order, in which the last of a name wins. The error is a document.Problems.
func Parse(name string, data []byte, lookup Lookup) ([]Variable, error) {
	if len(data) > MaxBytes {
		return nil, problem(name, document.Position{Line: 1, Column: 1}, "the file is larger than 1 MiB")
	}
	text, syntaxErr := document.DecodeText(data)
	if syntaxErr != nil {
		return nil, problem(name, syntaxErr.Position, syntaxErr.Message)
	}
	whole := strings.ReplaceAll(string(text), "\r\n", "\n")
	if !strings.Contains(whole, "\n") {
		whole = strings.ReplaceAll(whole, "\r", "\n")
	}
	p := &parser{rest: whole, outer: lookup, values: map[string]string{}}
	for p.skipToStatement() {
		if err := p.statement(); err != nil {
			return nil, problem(name, positionAfter(whole[:len(whole)-len(p.rest)]), err.Error())
		}
	}
	return p.variables, nil
}

func problem(file string, at document.Position, message string) error {
	return document.Problems{{File: file, Line: at.Line, Column: at.Column, Message: document.Displayable(message)}}
}

func positionAfter(text string) document.Position {
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return document.Position{Line: strings.Count(text, "\n") + 1, Column: len([]rune(lastLine)) + 1}
}

// A parser reads statements from the front of rest. After an error, rest starts at the mistake.
type parser struct {
	rest      string
	outer     Lookup
	variables []Variable
	values    map[string]string
	// expanded counts the bytes that references have given.
	expanded int
}

func isBlank(r rune) bool { return r != '\n' && unicode.IsSpace(r) }

func isNameRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsNumber(r) || strings.ContainsRune("_.-[]", r)
}

// skipToStatement passes over blank lines and comments, and reports whether anything is left.
func (p *parser) skipToStatement() bool {
	for {
		p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
		if !strings.HasPrefix(p.rest, "#") {
			return p.rest != ""
		}
		_, p.rest, _ = strings.Cut(p.rest, "\n")
	}
}

// statement reads NAME=VALUE, or a bare NAME, which takes its value from outside if it has one there.
func (p *parser) statement() error {
	if rest, found := strings.CutPrefix(p.rest, "export"); found && strings.IndexFunc(rest, isBlank) == 0 {
		p.rest = strings.TrimLeftFunc(rest, isBlank)
	}
	rest := strings.TrimLeftFunc(p.rest, isNameRune)
	name := p.rest[:len(p.rest)-len(rest)]
	p.rest = strings.TrimLeftFunc(rest, isBlank)
	switch {
	case name == "":
		return errors.New("expected a variable's name; write NAME=value, or start a comment with #")
	case p.rest == "" || p.rest[0] == '\n':
		if value, set := p.outer(name); set {
			p.set(name, value)
		}
		return nil
	case p.rest[0] != '=' && p.rest[0] != ':':
		return errors.New(`expected "=" after the variable's name, which has only letters, digits and _ . - [ ]`)
	}
	p.rest = strings.TrimLeftFunc(p.rest[1:], isBlank)
	value, rest, err := p.value()
	if err != nil {
		return err
	}
	if strings.Contains(value, "\x00") {
		return errors.New("a value cannot hold a NUL byte")
	}
	p.rest = rest
	p.set(name, value)
	return nil
}

func (p *parser) set(name, value string) {
	p.variables = append(p.variables, Variable{name, value})
	p.values[name] = value
}

// value reads the value at the front of p.rest, and returns what follows it.
func (p *parser) value() (value, rest string, err error) {
	if p.rest == "" || p.rest[0] != '"' && p.rest[0] != '\'' {
		value, rest, _ = strings.Cut(p.rest, "\n")
		value, _, _ = strings.Cut(value, " #")
		value, err = p.interpolate(strings.TrimRightFunc(value, unicode.IsSpace), 0)
		return value, rest, err
	}
	value, rest, closed := cutQuoted(p.rest)
	switch {
	case !closed:
		return "", "", errors.New("this quote is never closed")
	case p.rest[0] == '"':
		value, err = p.interpolate(unescape(value), 0)
	}
	return value, rest, err
}

// cutQuoted splits text, which starts with a quote, at the one that closes it. It leaves all escapes but the quote's.
func cutQuoted(text string) (inside, rest string, closed bool) {
	var out []byte
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == text[0]:
			return string(out), text[i+1:], true
		case text[i] == '\\' && i+1 < len(text):
			i++
			if text[i] != text[0] {
				out = append(out, '\\')
			}
		}
		out = append(out, text[i])
	}
	return "", "", false
}

// unescape replaces the escapes that are allowed in double quotes. \$ becomes $$, for interpolate.
func unescape(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		switch r, rest, known := cutEscape(after); {
		case strings.HasPrefix(after, "$"):
			out.WriteString("$$")
			text = after[1:]
		case known:
			out.WriteRune(r)
			text = rest
		default:
			out.WriteByte('\\')
			text = after
		}
	}
}

// cutEscape reads what follows a backslash: a letter as in C, or a zero and three octal digits.
func cutEscape(text string) (r rune, rest string, known bool) {
	digits, isOctal := strings.CutPrefix(text, "0")
	if isOctal && strings.IndexAny(digits, "0123") != 0 || !isOctal && strings.IndexAny(text, `abfnrtv"\`) != 0 {
		return 0, text, false
	}
	escape := `\` + digits[:min(len(digits), 3)]
	r, _, tail, err := strconv.UnquoteChar(escape, '"')
	return r, digits[max(0, len(escape)-len(tail)-1):], err == nil
}
