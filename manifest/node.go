package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
)

// Limits on a document, far above real use.
const (
	maxFileBytes = 4 << 20
	maxDepth     = 200
	maxNodes     = 500_000 // with aliases expanded
	maxTextBytes = 8 * maxFileBytes
)

// noBreakSpace looks like a space, and comes with text pasted from web pages.
const noBreakSpace = '\u00a0'

type position struct{ line, column int }

type nodeKind int

const (
	nullKind nodeKind = iota
	boolKind
	numberKind
	stringKind
	listKind
	mapKind
)

// A node is a JSON or YAML value with its position.
type node struct {
	position
	kind    nodeKind
	text    string // a scalar, as written
	bare    bool   // YAML without quotes
	block   bool   // a YAML literal block, whose lines are the file's
	secret  bool   // no message may repeat it
	origin  *origin
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	keyAt position
	value *node
	// foreign hides from the decoder a field that another format's reader handles.
	foreign bool
}

// hasOwn leaves out a field that a reader has added.
func (n *node) hasOwn(key string) bool {
	e := n.lookup(key)
	return e != nil && e.value.origin == nil
}

func (n *node) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return n.lookup(key) != nil })
}

func (n *node) lookup(key string) *entry {
	if n == nil {
		return nil
	}
	for i := range n.entries {
		if n.entries[i].key == key {
			return &n.entries[i]
		}
	}
	return nil
}

// describe names the value for an error message.
func (n *node) describe() string {
	const longest = 40
	if n.secret && n.kind != nullKind && n.kind < listKind {
		return "a single value"
	}
	switch n.kind {
	case nullKind:
		return "nothing"
	case listKind:
		return "a list"
	case mapKind:
		return "a map"
	case stringKind:
		if runes := []rune(n.text); len(runes) > longest {
			return "the string " + strconv.Quote(string(runes[:longest])+"...")
		}
		return "the string " + strconv.Quote(n.text)
	default:
		return n.text
	}
}

// A syntaxError ends the reading of a file.
type syntaxError struct {
	position
	message string
}

// A sizeMeter holds a document to the limits while its tree is built.
type sizeMeter struct{ nodes, textBytes int }

func (m *sizeMeter) admit(at position, depth, textBytes int) *syntaxError {
	m.nodes++
	m.textBytes += textBytes
	switch {
	case depth > maxDepth:
		return &syntaxError{at, fmt.Sprintf("values are nested more than %d deep", maxDepth)}
	case m.nodes > maxNodes || m.textBytes > maxTextBytes:
		return &syntaxError{
			at,
			fmt.Sprintf("the manifest expands to more than %d values or %d MiB", maxNodes, maxTextBytes>>20),
		}
	}
	return nil
}

// A cursor turns rising byte offsets into positions.
type cursor struct {
	text   []byte
	offset int
	at     position
}

func newCursor(text []byte) *cursor { return &cursor{text: text, at: position{1, 1}} }

func (c *cursor) advance(offset int) position {
	for ; c.offset < min(offset, len(c.text)); c.offset++ {
		if b := c.text[c.offset]; b == '\n' || (b == '\r' && !bytes.HasPrefix(c.text[c.offset:], []byte("\r\n"))) {
			c.at = position{c.at.line + 1, 1}
		} else if b&0xc0 != 0x80 {
			c.at.column++
		}
	}
	return c.at
}
