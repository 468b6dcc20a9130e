package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// readJSON exists beside the YAML reader because YAML rejects some valid JSON
// (surrogate pairs) and accepts slips that JSON tools would not.
// The text is one valid value, or a stream of them.
func readJSON(text []byte) (documents []*node, fault *syntaxError) {
	r := jsonReader{tokens: json.NewDecoder(bytes.NewReader(text)), cursor: newCursor(text)}
	r.tokens.UseNumber()
	for r.tokens.More() {
		document, fault := r.value(0)
		if fault != nil {
			return nil, fault
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// isObjectStream recognises Kubernetes objects in JSON, one after another, as kubectl prints them.
func isObjectStream(text []byte) bool {
	if !bytes.HasPrefix(bytes.TrimLeft(text, jsonSpace), []byte("{")) {
		return false
	}
	for stream := json.NewDecoder(bytes.NewReader(text)); ; {
		var object struct{ Kind string }
		if err := stream.Decode(&object); err != nil || object.Kind == "" {
			return errors.Is(err, io.EOF)
		}
	}
}

func jsonSyntaxError(text []byte) *syntaxError {
	var fault *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); !errors.As(err, &fault) {
		return &syntaxError{message: "invalid JSON"}
	}
	if strings.HasPrefix(fault.Error(), "unexpected end") {
		end := len(bytes.TrimRight(text, jsonSpace))
		return &syntaxError{
			newCursor(text).advance(end),
			"invalid JSON: the file ends early; a closing bracket or quote is missing",
		}
	}
	offset := max(0, int(fault.Offset)-1)
	// encoding/json names the first byte of a character as if it were all of it.
	culprit, _ := utf8.DecodeRune(text[offset:])
	message := strings.Replace(fault.Error(), strconv.QuoteRune(rune(text[offset])), strconv.QuoteRune(culprit), 1)
	advice := jsonAdvice(bytes.TrimRight(text[:offset], jsonSpace), culprit, message)
	return &syntaxError{newCursor(text).advance(offset), "invalid JSON: " + message + advice}
}

const jsonSpace = " \t\r\n"

func jsonAdvice(before []byte, culprit rune, message string) string {
	switch {
	case strings.Contains(message, "escape"):
		return `; write a backslash as \\`
	case strings.Contains(message, "in string"):
		return `; close the string, or write the character as an escape such as \n`
	case strings.ContainsRune("]}", culprit) && bytes.HasSuffix(before, []byte(",")):
		return "; remove the comma before it"
	case culprit == noBreakSpace:
		return "; replace this no-break space with a plain one"
	case strings.ContainsRune("/#", culprit):
		return "; JSON has no comments, but YAML has"
	case strings.Contains(message, "after top-level"):
		return "; a manifest is one JSON object"
	case strings.ContainsRune(`"{[`, culprit) && (strings.HasSuffix(message, "pair") || strings.HasSuffix(message, "element")):
		return "; is a comma missing before it?"
	case strings.ContainsRune("'‘’“”", culprit) || (unicode.IsLetter(culprit) && strings.HasSuffix(message, "key string")):
		return `; put keys and text in plain "double quotes"`
	case unicode.IsLetter(culprit) && strings.HasSuffix(message, "beginning of value"):
		return `; a value is a number, true, false, null or text in "double quotes"`
	}
	return ""
}

type jsonReader struct {
	tokens *json.Decoder
	cursor *cursor
	meter  sizeMeter
}

func (r *jsonReader) value(depth int) (*node, *syntaxError) {
	rest := r.cursor.text[r.tokens.InputOffset():]
	start := len(r.cursor.text) - len(bytes.TrimLeft(rest, jsonSpace+",:"))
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
		n.entries = append(n.entries, entry{key: child.text, keyAt: child.position, value: value})
	}
	if _, err := r.tokens.Token(); err != nil {
		return &syntaxError{n.position, err.Error()}
	}
	return nil
}
