package document

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
)

// MaxInt is the largest value of an int field.
const MaxInt = math.MaxInt32

// Literal returns a scalar as it was written.
func (d *Decoder) Literal(at Place) string {
	n := at.Node
	switch {
	case n.Kind == Map && n.Bare && len(n.Entries) == 1:
		d.Unreadablef(at, `expected a string, got a map; text that contains ": " or starts with "{" needs quotes`)
	case n.Kind == List || n.Kind == Map:
		d.Expect(at, String, "a string")
	case n.Kind == Null && n.Text != "":
		d.Unreadablef(at, `%s means no value; put it in quotes, or write "" for an empty string`, n.Text)
	case n.Kind == Null:
		d.Unreadablef(at, `has no value; write "" for an empty string`)
	case strings.ContainsRune(n.Text, 0):
		d.Unreadablef(at, "contains a NUL byte")
	default:
		return n.Text
	}
	return ""
}

// ParseBool reads true or false, in any case. It takes YAML 1.1's other words for them too, as Kubernetes does.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}

// Bool reads a boolean that is not in quotes.
func (d *Decoder) Bool(at Place) bool {
	value, ok := ParseBool(at.Node.Text)
	switch {
	case !ok:
		d.Unreadablef(at, "expected true or false, got %s", at.Node.Describe())
	case at.Node.Kind != Bool && !at.Node.Bare:
		d.Unreadablef(at, "expected true or false, got %s; remove the quotes", at.Node.Describe())
	default:
		return value
	}
	return false
}

// Number reads a finite number, and reports whether there was one. The words in want say what was expected.
func (d *Decoder) Number(at Place, want string) (float64, bool) {
	if !d.Expect(at, Number, want) {
		return 0, false
	}
	text := strings.ReplaceAll(at.Node.Text, "_", "")
	if hasLeadingZero(strings.TrimLeft(text, "+-")) {
		d.Unreadablef(at, "%s could be octal or decimal; remove the leading zero", text)
		return 0, false
	}
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return float64(whole), true
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		d.Unreadablef(at, "expected %s, got %s", want, text)
		return 0, false
	}
	return value, true
}

func hasLeadingZero(text string) bool {
	return len(text) > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9'
}

// Integer reads a whole number from least to most.
func (d *Decoder) Integer(at Place, least, most int64) int64 {
	value, ok := d.Number(at, "a whole number")
	switch {
	case !ok:
	case value != math.Trunc(value):
		d.Unreadablef(at, "expected a whole number, got %s", at.Node.Text)
	case value < 0 && least == 0:
		d.Unreadablef(at, "must not be negative")
	case value < float64(least) || value > float64(most):
		d.Unreadablef(at, "%s is out of range; it must be from %d to %d", at.Node.Text, least, most)
	default:
		return int64(value)
	}
	return max(least, 0)
}

// Base64 reads bytes that are written in base64.
func (d *Decoder) Base64(at Place) []byte {
	content, err := base64.StdEncoding.DecodeString(d.Literal(at))
	if err != nil {
		d.Unreadablef(at, "is not base64: %v", err)
	}
	return content
}

// Check records err, if there is one, as the reason why a value could not be decoded.
func (d *Decoder) Check(at Place, err error) {
	if err != nil {
		d.Unreadablef(at, "%v", err)
	}
}
