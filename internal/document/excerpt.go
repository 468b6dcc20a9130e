package document

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// An Excerpter cuts single values out of a file. Each parses to the same value, and starts on the same line.
type Excerpter struct {
	file File
	// markers are the starts of the lines that begin or end a YAML document.
	markers []marker
}

type marker struct{ line, offset int }

// NewExcerpter returns one for a parsed file.
func NewExcerpter(file File) *Excerpter {
	e := &Excerpter{file: file}
	lines, offset := newCursor(file.Text), 0
	for line := range bytes.Lines(file.Text) {
		if isDocumentMarker(line) {
			e.markers = append(e.markers, marker{lines.advance(offset).Line, offset})
		}
		offset += len(line)
	}
	return e
}

// isDocumentMarker reports whether a line starts with "---" or "...", which no YAML value may do.
func isDocumentMarker(line []byte) bool {
	const length = 3
	isMarker := bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))
	return isMarker && (len(line) == length || strings.IndexByte(" \t\r\n", line[length]) >= 0)
}

// Excerpt returns a file that holds only n. A whole document keeps its text, and so every position in it.
func (e *Excerpter) Excerpt(n *Node) []byte {
	if slices.Contains(e.file.Documents, n) {
		if text, isWhole := e.document(n); isWhole {
			return text
		}
	}
	return n.appendFlow(bytes.Repeat([]byte("\n"), max(n.Line-1, 0)), isJSON(e.file.Text))
}

// document returns the lines of a document, unless they do not stand for it alone.
func (e *Excerpter) document(n *Node) (text []byte, isWhole bool) {
	if len(e.file.Documents) == 1 {
		return e.file.Text, true
	}
	start, end := marker{line: 1}, len(e.file.Text)
	for _, m := range e.markers {
		if m.line > n.Line {
			end = m.offset
			break
		}
		start = m
	}
	body := e.file.Text[start.offset:end]
	// The parser lets an alias reach into an earlier document, and knows more line breaks than the markers do.
	mayReachOut := bytes.Contains(body, []byte("*")) && bytes.Contains(e.file.Text[:start.offset], []byte("&"))
	isOdd := bytes.ContainsAny(e.file.Text, "\u0085\u2028\u2029") || bytes.Contains(e.file.Text, []byte("\r---")) ||
		bytes.Contains(body, []byte("\n%"))
	text = append(bytes.Repeat([]byte("\n"), start.line-1), body...)
	if !mayReachOut && !isOdd && len(e.markers) > 0 {
		return text, true
	}
	again, err := readYAML(text, Limits{Bytes: len(e.file.Text), Values: 2 * len(e.file.Text)})
	return text, err == nil && len(again) == 1 && again[0].equals(n)
}

// appendFlow appends the value on one line. Unlike JSON, YAML's flow style keeps apart what Kubernetes reads
// differently with quotes and without, such as 0644 and yes.
func (n *Node) appendFlow(out []byte, asJSON bool) []byte {
	if asJSON {
		return n.AppendJSON(out)
	}
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case List:
		out = append(out, '[')
		for _, item := range n.Items {
			out = append(item.appendFlow(out, false), ", "...)
		}
		return append(out, ']')
	case Map:
		out = append(out, '{')
		for _, e := range n.Entries {
			out = append(strconv.AppendQuote(append(out, "? "...), e.Key), ": "...)
			out = append(e.Value.appendFlow(out, false), ", "...)
		}
		return append(out, '}')
	}
	const wordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
	if n.Kind != String || n.Bare && n.Text != "" && strings.Trim(n.Text, wordCharacters) == "" {
		return append(out, n.Text...)
	}
	return strconv.AppendQuote(out, n.Text)
}
