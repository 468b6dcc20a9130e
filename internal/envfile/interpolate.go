package envfile

import (
	"errors"
	"fmt"
	"strings"
)

// maxNesting bounds references that stand in the defaults of others.
const maxNesting = 32

var errMalformed = errors.New("a ${...} in this value is malformed; write $$ for a dollar sign, or use 'single quotes'")

// interpolate replaces $NAME, ${NAME} and $$. A variable that is not set is empty.
func (p *parser) interpolate(text string, depth int) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		value := "$"
		switch name, rest := cutName(after); {
		case name != "":
			value, _ = p.lookup(name)
			text = rest
		case strings.HasPrefix(after, "{"):
			end := closingBrace(after)
			if end < 0 || depth == maxNesting {
				return "", errMalformed
			}
			var err error
			value, err = p.resolveBraced(after[1:end], depth)
			if err != nil {
				return "", err
			}
			text = after[end+1:]
		default:
			text = strings.TrimPrefix(after, "$")
		}
		p.expanded += len(value)
		if p.expanded > MaxBytes {
			return "", errors.New("the file's values come to more than 1 MiB once expanded")
		}
		out.WriteString(value)
	}
}

func (p *parser) lookup(name string) (value string, set bool) {
	value, set = p.outer(name)
	if !set {
		value, set = p.values[name]
	}
	return value, set
}

// cutName splits off the name of a shell variable.
func cutName(text string) (name, rest string) {
	if text == "" || text[0] >= '0' && text[0] <= '9' {
		return "", text
	}
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
	})
	return text[:len(text)-len(rest)], rest
}

// closingBrace finds the brace that matches the one with which text starts, or returns -1.
func closingBrace(text string) int {
	open := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			open++
		case '}':
			open--
		}
		if open == 0 {
			return i
		}
	}
	return -1
}

// resolveBraced resolves NAME, NAME-DEFAULT, NAME+REPLACEMENT or NAME?ERROR. With a colon before the operator, an
// empty variable counts as unset.
func (p *parser) resolveBraced(inside string, depth int) (string, error) {
	name, rest := cutName(inside)
	value, set := p.lookup(name)
	if name != "" && rest == "" {
		return value, nil
	}
	rest, emptyIsUnset := strings.CutPrefix(rest, ":")
	set = set && (value != "" || !emptyIsUnset)
	switch {
	case name == "" || strings.IndexAny(rest, "-+?") != 0:
		return "", errMalformed
	case rest[0] == '-' && !set, rest[0] == '+' && set:
		return p.interpolate(rest[1:], depth+1)
	case rest[0] == '?' && !set:
		return "", errors.New(strings.TrimSuffix(fmt.Sprintf("the variable %s is required: %s", name, rest[1:]), ": "))
	default:
		return value, nil
	}
}
