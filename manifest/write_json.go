package manifest

import (
	"bytes"
	"encoding/json"
)

// appendJSON writes the value as JSON. A number that only YAML can spell becomes a string.
func (n *node) appendJSON(out []byte) []byte {
	quote := func(out []byte, text string) []byte {
		quoted, _ := json.Marshal(text) // A string always has an encoding.
		return append(out, quoted...)
	}
	switch n.kind {
	case nullKind:
		return append(out, "null"...)
	case listKind:
		out = append(out, '[')
		for _, item := range n.items {
			out = append(item.appendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case mapKind:
		out = append(out, '{')
		for _, e := range n.entries {
			out = append(e.value.appendJSON(append(quote(out, e.key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	if n.kind != stringKind && json.Valid([]byte(n.text)) {
		return append(out, n.text...)
	}
	return quote(out, n.text)
}
