package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// readJSON exists beside the YAML reader because YAML rejects some valid JSON
// (surrogate pairs) and accepts slips that JSON tools would not.
func readJSON(text []byte) (*node, *syntaxError) {
	if !json.Valid(text) {
		return nil, jsonSyntaxError(text)
	}
	r := jsonReader{tokens: json.NewDecoder(bytes.NewReader(text)), cursor: newCursor(text)}
	r.tokens.UseNumber()
	return r.value(0)
}

func jsonSyntaxError(text []byte) *syntaxError {
	var fault *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); !errors.As(err, &fault) {
		return &syntaxError{message: "invalid JSON"}
	}
	offset := max(0, int(fault.Offset)-1)
	message := "invalid JSON: " + fault.Error()
	before := bytes.TrimRight(text[:offset], " \t\r\n")
	switch {
	case offset >= len(text):
	case strings.IndexByte("]}", text[offset]) >= 0 && bytes.HasSuffix(before, []byte(",")):
		message += "; remove the comma before it"
	case strings.IndexByte("/#", text[offset]) >= 0:
		message += "; JSON has no comments, but YAML has"
	}
	return &syntaxError{newCursor(text).advance(offset), message}
}

type jsonReader struct {
	tokens *json.Decoder
	cursor *cursor
	meter  sizeMeter
}

func (r *jsonReader) value(depth int) (*node, *syntaxError) {
	rest := r.cursor.text[r.tokens.InputOffset():]
	start := len(r.cursor.text) - len(bytes.TrimLeft(rest, " \t\r\n,:"))
	n := &node{position: r.cursor.advance(start)}
	if fault := r.meter.admit(n.position, depth, 0); fault != nil {
		return nil, fault
	}
	token, err := r.tokens.Token()
	if err != nil {
		return nil, &syntaxError{n.position, err.Error()}
	}
	switch token := token.(type) {
	case bool:
		n.kind, n.text = boolKind, strconv.FormatBool(token)
	case json.Number:
		n.kind, n.text = numberKind, string(token)
	case string:
		n.kind, n.text = stringKind, token
	case json.Delim:
		n.kind = listKind
		if token == '{' {
			n.kind = mapKind
		}
		return n, r.children(n, depth+1)
	}
	return n, nil
}

func (r *jsonReader) children(n *node, depth int) *syntaxError {
	for r.tokens.More() {
		child, fault := r.value(depth)
		if fault != nil {
			return fault
		}
		if n.kind == listKind {
			n.items = append(n.items, child)
			continue
		}
		value, fault := r.value(depth)
		if fault != nil {
			return fault
		}
		n.entries = append(n.entries, entry{child.text, child.position, value})
	}
	if _, err := r.tokens.Token(); err != nil {
		return &syntaxError{n.position, err.Error()}
	}
	return nil
}
