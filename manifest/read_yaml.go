package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// readYAML returns the file's documents, less the empty ones.
func readYAML(text []byte) ([]*node, *syntaxError) {
	if fault := admitPunctuation(text); fault != nil {
		return nil, fault
	}
	var documents []*node
	var r yamlReader
	stream := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlSyntaxError(err, text)
		}
		for _, content := range document.Content {
			n, fault := r.value(content, 0)
			if fault != nil {
				return nil, fault
			}
			if n.kind != nullKind {
				documents = append(documents, n)
			}
		}
	}
}

// admitPunctuation comes before the parser, which holds a whole [list] or {map}
// at a kilobyte a value before a sizeMeter sees any of it.
func admitPunctuation(text []byte) *syntaxError {
	count := 0
	for _, mark := range []byte(",:[{") {
		count += bytes.Count(text, []byte{mark})
	}
	if count > maxNodes {
		return &syntaxError{
			message: fmt.Sprintf("the manifest has more than %d values, counting each of , : [ { as one", maxNodes),
		}
	}
	return nil
}

func yamlSyntaxError(err error, text []byte) *syntaxError {
	var fault *yaml.LoadError
	if !errors.As(err, &fault) {
		return &syntaxError{message: "invalid YAML: " + err.Error()}
	}
	message := "invalid YAML: " + fault.Message
	// Like a tag, the name may be a password that lacks its quotes.
	if strings.Contains(message, "unknown anchor") {
		message = "invalid YAML: unknown anchor"
	}
	if fault.ContextMsg != "" && fault.ContextMark.Line > 0 && fault.ContextMark.Line != fault.Mark.Line {
		message += fmt.Sprintf(" (%s that starts on line %d)", fault.ContextMsg, fault.ContextMark.Line)
	}
	at := position{fault.Mark.Line, fault.Mark.Column}
	// A forbidden character is found before lines are counted.
	if at.line == 0 {
		at = newCursor(text).advance(fault.Mark.Index)
	}
	lines := append([]string{""}, strings.Split(string(text), "\n")...)
	here := min(at.line, len(lines)-1)
	return &syntaxError{at, message + yamlAdvice(fault.Message, lines[here-1], lines[here])}
}

func yamlAdvice(message, lineBefore, line string) string {
	says := func(phrase string) bool { return strings.Contains(message, phrase) }
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.ContainsRune(lineBefore+line, noBreakSpace):
		return "; this line or the one before holds a no-break space (U+00A0), which YAML reads as a letter"
	case says("mapping values"):
		return `; check the indentation, or quote text that contains ": "`
	case says("expected key") || says("expected '-'"):
		return "; check the indentation and quotes"
	case says("unknown anchor"):
		return `; define it earlier with &, or quote text that starts with "*"`
	case says("cannot start any token"):
		return "; put the text in quotes"
	case says("escape"):
		return "; a backslash is plain text only inside 'single quotes'"
	}
	return ""
}

type yamlReader struct {
	meter   sizeMeter
	aliases []*yaml.Node // those being expanded
}

func coreTags() []string {
	return []string{"!!null", "!!bool", "!!int", "!!float", "!!str", "!!seq", "!!map", "!!merge"}
}

func (r *yamlReader) value(y *yaml.Node, depth int) (*node, *syntaxError) {
	n := &node{position: position{y.Line, y.Column}}
	if fault := r.meter.admit(n.position, depth, len(y.Value)); fault != nil {
		return nil, fault
	}
	if y.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags(), y.ShortTag()) {
		return nil, &syntaxError{n.position, `this YAML tag is not supported; text that starts with "!" needs quotes`}
	}
	switch y.Kind {
	case yaml.AliasNode:
		if slices.Contains(r.aliases, y) {
			return nil, &syntaxError{n.position, "this alias is used inside its own anchor"}
		}
		r.aliases = append(r.aliases, y)
		defer func() { r.aliases = r.aliases[:len(r.aliases)-1] }()
		return r.value(y.Alias, depth+1)
	case yaml.MappingNode:
		n.kind, n.bare = mapKind, true
		return n, r.entries(n, y.Content, depth+1)
	case yaml.SequenceNode:
		n.kind = listKind
		for _, content := range y.Content {
			item, fault := r.value(content, depth+1)
			if fault != nil {
				return nil, fault
			}
			n.items = append(n.items, item)
		}
		return n, nil
	default:
		n.setScalar(y)
		return n, nil
	}
}

func (n *node) setScalar(y *yaml.Node) {
	n.text, n.bare, n.block = y.Value, y.Style == 0, y.Style == yaml.LiteralStyle
	switch y.ShortTag() {
	case "!!null":
		n.kind = nullKind
	case "!!bool":
		n.kind = boolKind
	case "!!int", "!!float":
		n.kind = numberKind
	default:
		n.kind = stringKind
	}
}

// entries fills a map. Merged entries (<<) come first and yield to the map's own.
func (r *yamlReader) entries(n *node, content []*yaml.Node, depth int) *syntaxError {
	var merged []*node
	for i := 0; i+1 < len(content); i += 2 {
		key, fault := r.value(content[i], depth)
		if fault != nil {
			return fault
		}
		value, fault := r.value(content[i+1], depth)
		switch {
		case fault != nil:
			return fault
		case key.kind == listKind || key.kind == mapKind:
			return &syntaxError{key.position, "a key must be a plain word; if this is a template, render it first"}
		case key.text != "<<" || !key.bare:
			n.entries = append(n.entries, entry{key: key.text, keyAt: key.position, value: value})
		case value.kind == listKind:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}
	return n.merge(merged)
}

func (n *node) merge(sources []*node) *syntaxError {
	if len(sources) == 0 {
		return nil
	}
	taken := map[string]bool{}
	for _, e := range n.entries {
		taken[e.key] = true
	}
	var inherited []entry
	for _, source := range sources {
		if source.kind != mapKind {
			return &syntaxError{source.position, "<< merges only maps"}
		}
		// A key that stands twice in one source is kept twice, to be refused.
		for _, e := range source.entries {
			if !taken[e.key] {
				inherited = append(inherited, e)
			}
		}
		for _, e := range source.entries {
			taken[e.key] = true
		}
	}
	n.entries = append(inherited, n.entries...)
	return nil
}
