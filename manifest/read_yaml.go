package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"
)

// readYAML returns the file's documents, less the empty ones.
func readYAML(text []byte) ([]*node, *syntaxError) {
	var documents []*node
	var r yamlReader
	stream := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlSyntaxError(err)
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

func yamlSyntaxError(err error) *syntaxError {
	var fault *yaml.LoadError
	if !errors.As(err, &fault) {
		return &syntaxError{message: "invalid YAML: " + err.Error()}
	}
	message := "invalid YAML: " + fault.Message
	if fault.ContextMsg != "" && fault.ContextMark.Line > 0 {
		message += fmt.Sprintf(" (%s that starts on line %d)", fault.ContextMsg, fault.ContextMark.Line)
	}
	return &syntaxError{position{fault.Mark.Line, fault.Mark.Column}, message}
}

type yamlReader struct{ meter sizeMeter }

func (r *yamlReader) value(y *yaml.Node, depth int) (*node, *syntaxError) {
	n := &node{position: position{y.Line, y.Column}}
	if fault := r.meter.admit(n.position, depth, len(y.Value)); fault != nil {
		return nil, fault
	}
	switch y.Kind {
	case yaml.AliasNode:
		return r.value(y.Alias, depth+1)
	case yaml.MappingNode:
		n.kind = mapKind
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
		return n, n.setScalar(y)
	}
}

func (n *node) setScalar(y *yaml.Node) *syntaxError {
	n.text, n.bare = y.Value, y.Style == 0
	switch tag := y.ShortTag(); tag {
	case "!!null":
		n.kind = nullKind
	case "!!bool":
		n.kind = boolKind
	case "!!int", "!!float":
		n.kind = numberKind
	case "!!str", "!!timestamp", "!!merge":
		n.kind = stringKind
	default:
		return &syntaxError{n.position, fmt.Sprintf("the YAML tag %q is not supported; put the value in quotes", tag)}
	}
	return nil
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
			n.entries = append(n.entries, entry{key.text, key.position, value})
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
			return &syntaxError{source.position, "<< merges maps, not " + source.describe()}
		}
		for _, e := range source.entries {
			if !taken[e.key] {
				taken[e.key] = true
				inherited = append(inherited, e)
			}
		}
	}
	n.entries = append(inherited, n.entries...)
	return nil
}
