// Package document reads the YAML and JSON files that people write: manifests, the operator's file and a
// machine's settings.
//
// Parse turns bytes into trees of Nodes that remember their positions. A Place names one value of a tree for
// messages, and a Decoder fills Go values from it. Nothing stops at the first mistake: Findings collects them
// all, to be reported together as "file:line:col: field: problem".
package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits bound what one file may cost to read.
type Limits struct {
	// Noun is what messages call the file, such as "manifest".
	Noun string
	// Bytes is the size of the largest file, in whole MiB.
	Bytes int
	// Values counts keys and values, and those under an alias each time that it is used.
	Values int
}

const (
	maxDepth = 200
	// maxExpansion is how many times Limits.Bytes the text of a file may grow to through aliases.
	maxExpansion = 8
)

// Read reads as much of a file as Parse needs to accept it, or to refuse it as too large.
func (l Limits) Read(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, int64(l.Bytes)+1))
}

// A File is a parsed file.
type File struct {
	// Text is the content as UTF-8, to which positions refer.
	Text []byte
	// Documents leaves out YAML's empty ones.
	Documents []*Node
}

// A SyntaxError says why a file could not be parsed, and where.
type SyntaxError struct {
	Position
	Message string
}

// Advice that both readers give.
const (
	notUTF8       = "this is not UTF-8 text; save the file as UTF-8"
	markdownFence = "this is a Markdown code block; remove the ``` lines around it"
)

// noBreakSpace looks like a space, and comes with text pasted from web pages.
const noBreakSpace = '\u00a0'

// Parse reads UTF-8, or UTF-16 with a byte-order mark. Valid JSON is read as JSON, and anything else as YAML,
// unless the file's name ends in .json.
func Parse(name string, data []byte, limits Limits) (File, *SyntaxError) {
	if len(data) > limits.Bytes {
		return File{}, &SyntaxError{Message: fmt.Sprintf("the %s is larger than %d MiB", limits.Noun, limits.Bytes>>20)}
	}
	text, syntaxErr := DecodeText(data)
	if syntaxErr != nil {
		return File{}, syntaxErr
	}
	file := File{Text: text}
	switch {
	case isJSON(text):
		file.Documents, syntaxErr = readJSON(text, limits)
	case strings.EqualFold(filepath.Ext(name), ".json"):
		syntaxErr = jsonSyntaxError(text)
	default:
		file.Documents, syntaxErr = readYAML(text, limits)
	}
	return file, syntaxErr
}

// DecodeText returns a file's text as UTF-8 with no byte-order marks.
func DecodeText(data []byte) ([]byte, *SyntaxError) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return nil, &SyntaxError{newCursor(text).advance(len(text)), notUTF8}
	}
	// Files that are joined keep their marks. YAML 1.2 allows one before each document (section 5.2).
	if bytes.Contains(text, []byte("\n\ufeff")) {
		text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	}
	return text, nil
}

// JSONText returns a file as UTF-8 if it is one JSON value, and otherwise says where and why it is not. It is for a
// file that another library decodes, whose errors have no position.
func JSONText(data []byte) ([]byte, error) {
	text, err := DecodeText(data)
	if err == nil && !json.Valid(text) {
		err = jsonSyntaxError(text)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d, column %d: %s", err.Line, err.Column, err.Message)
	}
	return text, nil
}

// ParseSettings parses a file that holds at most one document, and returns that without its x- keys. If the file
// is empty or has a mistake, which goes to f, the result is not Written.
func ParseSettings(f *Findings, data []byte, limits Limits) Place {
	file, err := Parse(f.File, data, limits)
	switch {
	case err != nil:
		f.Unparsable(err)
	case len(file.Documents) > 1:
		f.Errorf(Root(f.File, file.Documents[1]), "the %s may hold only one document", limits.Noun)
	case len(file.Documents) == 1:
		root := file.Documents[0]
		root.RemoveExtensions()
		return Root(f.File, root)
	}
	return Place{}
}

// A sizeMeter holds a file to its limits while its trees are built.
type sizeMeter struct {
	limits            Limits
	values, textBytes int
}

// admit counts one more value, which has textBytes of text.
func (m *sizeMeter) admit(at Position, depth, textBytes int) *SyntaxError {
	m.values++
	m.textBytes += textBytes
	switch maxText := maxExpansion * m.limits.Bytes; {
	case depth > maxDepth:
		return &SyntaxError{at, fmt.Sprintf("values are nested more than %d deep", maxDepth)}
	case m.values > m.limits.Values || m.textBytes > maxText:
		const format = "the %s expands to more than %d values or %d MiB"
		return &SyntaxError{at, fmt.Sprintf(format, m.limits.Noun, m.limits.Values, maxText>>20)}
	}
	return nil
}

// A cursor turns rising byte offsets into positions.
type cursor struct {
	text   []byte
	offset int
	at     Position
}

func newCursor(text []byte) *cursor { return &cursor{text: text, at: Position{1, 1}} }

func (c *cursor) advance(offset int) Position {
	for ; c.offset < min(offset, len(c.text)); c.offset++ {
		if b := c.text[c.offset]; b == '\n' || (b == '\r' && !bytes.HasPrefix(c.text[c.offset:], []byte("\r\n"))) {
			c.at = Position{c.at.Line + 1, 1}
		} else if b&0xc0 != 0x80 {
			c.at.Column++
		}
	}
	return c.at
}
