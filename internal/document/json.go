package document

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

// readJSON reads text for which isJSON holds. It exists beside the YAML reader because YAML rejects some valid
// JSON, such as surrogate pairs.
func readJSON(text []byte, limits Limits) (documents []*Node, err *SyntaxError) {
	r := jsonReader{
		tokens: json.NewDecoder(bytes.NewReader(text)),
		cursor: newCursor(text),
		meter:  sizeMeter{limits: limits},
	}
	r.tokens.UseNumber()
	for r.tokens.More() {
		document, err := r.value(0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// isJSON reports whether text is any number of valid JSON values. kubectl prints objects one after another.
func isJSON(text []byte) bool {
	stream := json.NewDecoder(bytes.NewReader(text))
	var value json.RawMessage
	for {
		if err := stream.Decode(&value); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// jsonSyntaxError says where and why text is not JSON.
func jsonSyntaxError(text []byte) *SyntaxError {
	err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage)))
	if !ok {
		return &SyntaxError{Message: "invalid JSON"}
	}
	if strings.HasPrefix(err.Error(), "unexpected end") {
		end := len(bytes.TrimRight(text, jsonSpace))
		return &SyntaxError{
			newCursor(text).advance(end),
			"invalid JSON: the file ends early; a closing bracket or quote is missing",
		}
	}
	offset := max(0, int(err.Offset)-1)
	// encoding/json names the first byte of a character as if it were all of it.
	culprit, _ := utf8.DecodeRune(text[offset:])
	message := strings.Replace(err.Error(), strconv.QuoteRune(rune(text[offset])), strconv.QuoteRune(culprit), 1)
	advice := jsonAdvice(bytes.TrimRight(text[:offset], jsonSpace), culprit, message)
	return &SyntaxError{newCursor(text).advance(offset), "invalid JSON: " + message + advice}
}

const jsonSpace = " \t\r\n"

// jsonAdvice guesses the fix from the parser's message, the character at which it stopped and the text before
// that.
func jsonAdvice(before []byte, culprit rune, message string) string {
	ends := func(phrase string) bool { return strings.HasSuffix(message, phrase) }
	switch {
	case culprit == 0:
		return "; " + notUTF8
	case culprit == '`' && len(before) == 0:
		return "; " + markdownFence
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
		return "; what follows the first value is not valid JSON"
	case strings.ContainsRune(`"{[`, culprit) && (ends("pair") || ends("element")):
		return "; is a comma missing before it?"
	case strings.ContainsRune("'‘’“”", culprit) || (unicode.IsLetter(culprit) && ends("key string")):
		return `; put keys and text in plain "double quotes"`
	case unicode.IsLetter(culprit) && ends("beginning of value"):
		return `; a value is a number, true, false, null or text in "double quotes"`
	}
	return ""
}

// A jsonReader builds nodes from a stream of tokens.
type jsonReader struct {
	tokens *json.Decoder
	cursor *cursor
	meter  sizeMeter
}

// value reads the next value, with all that is inside it.
func (r *jsonReader) value(depth int) (*Node, *SyntaxError) {
	rest := r.cursor.text[r.tokens.InputOffset():]
	start := len(r.cursor.text) - len(bytes.TrimLeft(rest, jsonSpace+",:"))
	n := &Node{Position: r.cursor.advance(start)}
	if err := r.meter.admit(n.Position, depth, 0); err != nil {
		return nil, err
	}
	token, err := r.tokens.Token()
	if err != nil {
		return nil, &SyntaxError{n.Position, err.Error()}
	}
	switch token := token.(type) {
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(token)
	case json.Number:
		n.Kind, n.Text = Number, string(token)
	case string:
		n.Kind, n.Text = String, token
	case json.Delim:
		n.Kind = List
		if token == '{' {
			n.Kind = Map
		}
		return n, r.children(n, depth+1)
	}
	return n, nil
}

func (r *jsonReader) children(n *Node, depth int) *SyntaxError {
	for r.tokens.More() {
		child, err := r.value(depth)
		if err != nil {
			return err
		}
		if n.Kind == List {
			n.Items = append(n.Items, child)
			continue
		}
		value, err := r.value(depth)
		if err != nil {
			return err
		}
		n.Entries = append(n.Entries, Entry{Key: child.Text, KeyAt: child.Position, Value: value})
	}
	if _, err := r.tokens.Token(); err != nil {
		return &SyntaxError{n.Position, err.Error()}
	}
	return nil
}

// AppendJSON writes the value as JSON. A number that only YAML can spell becomes a string.
func (n *Node) AppendJSON(out []byte) []byte {
	quote := func(out []byte, text string) []byte {
		quoted, _ := json.Marshal(text) // A string always has an encoding.
		return append(out, quoted...)
	}
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case List:
		out = append(out, '[')
		for _, item := range n.Items {
			out = append(item.AppendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case Map:
		out = append(out, '{')
		for _, e := range n.Entries {
			out = append(e.Value.AppendJSON(append(quote(out, e.Key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	if n.Kind != String && json.Valid([]byte(n.Text)) {
		return append(out, n.Text...)
	}
	return quote(out, n.Text)
}
