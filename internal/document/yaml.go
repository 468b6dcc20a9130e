package document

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
func readYAML(text []byte, limits Limits) ([]*Node, *SyntaxError) {
	if err := admitPunctuation(text, limits); err != nil {
		return nil, err
	}
	var documents []*Node
	r := yamlReader{meter: sizeMeter{limits: limits}}
	stream := yaml.NewDecoder(bytes.NewReader(asVersion11(text)))
	for {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlSyntaxError(err, text)
		}
		for _, content := range document.Content {
			n, err := r.value(content, 0)
			if err != nil {
				return nil, err
			}
			if n.Kind != Null {
				documents = append(documents, n)
			}
		}
	}
}

// asVersion11 rewrites each `%YAML 1.2` directive, since the library knows only 1.1 by name. The directive has no
// bearing on how it reads the document.
func asVersion11(text []byte) []byte {
	if !bytes.Contains(text, []byte("%YAML")) {
		return text
	}
	var out []byte
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(line, []byte("%YAML")) {
			line = bytes.Replace(line, []byte("1.2"), []byte("1.1"), 1)
		}
		out = append(out, line...)
	}
	return out
}

// admitPunctuation bounds the number of values before the parser runs, because the parser holds a whole [list] or
// {map}, at a kilobyte a value, before a sizeMeter sees any of it.
func admitPunctuation(text []byte, limits Limits) *SyntaxError {
	count := 0
	for _, mark := range []byte(",:[{") {
		count += bytes.Count(text, []byte{mark})
	}
	if count > limits.Values {
		const format = "the %s has more than %d values, counting each of , : [ { as one"
		return &SyntaxError{Message: fmt.Sprintf(format, limits.Noun, limits.Values)}
	}
	return nil
}

// yamlSyntaxError gives the parser's error a position and advice.
func yamlSyntaxError(err error, text []byte) *SyntaxError {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &SyntaxError{Message: "invalid YAML: " + err.Error()}
	}
	message := "invalid YAML: " + loadErr.Message
	// Like a tag, the name may be a password that lacks its quotes.
	if strings.Contains(message, "unknown anchor") {
		message = "invalid YAML: unknown anchor"
	}
	if loadErr.ContextMsg != "" && loadErr.ContextMark.Line > 0 && loadErr.ContextMark.Line != loadErr.Mark.Line {
		message += fmt.Sprintf(" (%s that starts on line %d)", loadErr.ContextMsg, loadErr.ContextMark.Line)
	}
	at := Position{loadErr.Mark.Line, loadErr.Mark.Column}
	// A forbidden character is found before lines are counted.
	if at.Line == 0 {
		at = newCursor(text).advance(loadErr.Mark.Index)
	}
	lines := append([]string{""}, strings.Split(string(text), "\n")...)
	here := min(at.Line, len(lines)-1)
	return &SyntaxError{at, message + yamlAdvice(loadErr.Message, lines[here-1], lines[here])}
}

// yamlAdvice guesses the fix from the parser's message and the lines at which it stopped.
func yamlAdvice(message, lineBefore, line string) string {
	says := func(phrase string) bool { return strings.Contains(message, phrase) }
	switch {
	case strings.ContainsRune(line, 0):
		return "; " + notUTF8
	case strings.HasPrefix(line, "```"):
		return "; " + markdownFence
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.ContainsRune(lineBefore+line, noBreakSpace):
		return "; this line or the one before holds a no-break space (U+00A0), which YAML reads as a letter"
	case says("mapping values"):
		return `; check the indentation, or quote text that contains ": "`
	case says("expected key") || says("expected '-'"):
		return "; check the indentation and quotes"
	case says("expected ','") && strings.Contains(line, "${"):
		return "; inside brackets or braces, text that has ${NAME} needs quotes"
	case says("expected ','"):
		return "; is a comma or a closing bracket missing?"
	case says("unknown anchor"):
		return `; define it earlier with &, or quote text that starts with "*"`
	case says("cannot start any token"):
		return "; put the text in quotes"
	case says("escape"):
		return "; a backslash is plain text only inside 'single quotes'"
	}
	return ""
}

// A yamlReader turns the YAML library's nodes into ours, expanding aliases and merges.
type yamlReader struct {
	meter   sizeMeter
	aliases []*yaml.Node // those being expanded
}

func coreTags() []string {
	return []string{"!!null", "!!bool", "!!int", "!!float", "!!str", "!!seq", "!!map", "!!merge"}
}

// value converts one of the library's nodes, with all that is inside it.
func (r *yamlReader) value(y *yaml.Node, depth int) (*Node, *SyntaxError) {
	n := &Node{Position: Position{y.Line, y.Column}}
	if err := r.meter.admit(n.Position, depth, len(y.Value)); err != nil {
		return nil, err
	}
	if y.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags(), y.ShortTag()) {
		return nil, &SyntaxError{n.Position, `this YAML tag is not supported; text that starts with "!" needs quotes`}
	}
	switch y.Kind {
	case yaml.AliasNode:
		if slices.Contains(r.aliases, y) {
			return nil, &SyntaxError{n.Position, "this alias is used inside its own anchor"}
		}
		r.aliases = append(r.aliases, y)
		defer func() { r.aliases = r.aliases[:len(r.aliases)-1] }()
		return r.value(y.Alias, depth+1)
	case yaml.MappingNode:
		n.Kind, n.Bare = Map, true
		return n, r.entries(n, y.Content, depth+1)
	case yaml.SequenceNode:
		n.Kind = List
		for _, content := range y.Content {
			item, err := r.value(content, depth+1)
			if err != nil {
				return nil, err
			}
			n.Items = append(n.Items, item)
		}
		return n, nil
	default:
		n.setScalar(y)
		return n, nil
	}
}

func (n *Node) setScalar(y *yaml.Node) {
	n.Text, n.Bare, n.Block = y.Value, y.Style == 0, y.Style == yaml.LiteralStyle
	switch y.ShortTag() {
	case "!!null":
		n.Kind = Null
	case "!!bool":
		n.Kind = Bool
	case "!!int", "!!float":
		n.Kind = Number
	default:
		n.Kind = String
	}
}

// entries fills a map. Merged entries (<<) come first and yield to the map's own.
func (r *yamlReader) entries(n *Node, content []*yaml.Node, depth int) *SyntaxError {
	var merged []*Node
	for i := 0; i+1 < len(content); i += 2 {
		key, err := r.value(content[i], depth)
		if err != nil {
			return err
		}
		value, err := r.value(content[i+1], depth)
		switch {
		case err != nil:
			return err
		case key.Kind == List || key.Kind == Map:
			return &SyntaxError{key.Position, "a key must be a plain word; if this is a template, render it first"}
		case key.Text != "<<" || !key.Bare:
			n.Entries = append(n.Entries, Entry{Key: key.Text, KeyAt: key.Position, Value: value})
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	return n.merge(merged)
}

// merge gives the map the entries that it lacks of the sources. The first source that has a key wins.
func (n *Node) merge(sources []*Node) *SyntaxError {
	if len(sources) == 0 {
		return nil
	}
	taken := map[string]bool{}
	for _, e := range n.Entries {
		taken[e.Key] = true
	}
	var inherited []Entry
	for _, source := range sources {
		if source.Kind != Map {
			return &SyntaxError{source.Position, "<< merges only maps"}
		}
		// A key that stands twice in one source is kept twice, to be refused.
		for _, e := range source.Entries {
			if !taken[e.Key] {
				inherited = append(inherited, e)
			}
		}
		for _, e := range source.Entries {
			taken[e.Key] = true
		}
	}
	n.Entries = append(inherited, n.Entries...)
	return nil
}
