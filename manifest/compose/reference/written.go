package reference

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"podinit/internal/document"
	"podinit/manifest/compose/project"
)

// writtenFiles are the project's files as the user wrote them. They serve only to find positions.
type writtenFiles struct {
	// documents are those of the files that are merged, in order, and then those that they include or extend.
	documents []*project.Value
	merged    int
	paths     []string
}

// add parses a file. The error is a document.Problems.
func (w *writtenFiles) add(file project.File) error {
	w.paths = append(w.paths, filepath.Join(file.Dir, filepath.Base(file.Name)))
	start := project.Location{File: file.Name}
	decoder := yaml.NewDecoder(bytes.NewReader(file.Text))
	for count := 0; ; count++ {
		var root yaml.Node
		err := decoder.Decode(&root)
		switch {
		case errors.Is(err, io.EOF) && count == 0:
			return document.Problems{problemAt(start, "the file is empty; it needs at least `services`")}
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return document.Problems{syntaxProblem(file, err)}
		}
		c := &converter{file: file.Name}
		value := c.value(root.Content[0], "")
		if c.problem != nil {
			return document.Problems{*c.problem}
		}
		w.documents = append(w.documents, value)
	}
}

// syntaxProblem has podinit's own reader say what is wrong, since its messages name the fix.
func syntaxProblem(file project.File, err error) document.Problem {
	at := project.Location{File: file.Name}
	limits := document.Limits{Noun: "Compose file", Bytes: len(file.Text), Values: mostValues}
	if _, syntax := document.Parse(file.Name, file.Text, limits); syntax != nil {
		at.Position = syntax.Position
		return problemAt(at, syntax.Message)
	}
	return problemAt(at, err.Error())
}

// addReferenced adds the files that `include` and `extends` name. One that cannot be read is left for the loader to
// report.
func (w *writtenFiles) addReferenced(projectDir string) {
	w.merged = len(w.documents)
	dirs := slices.Repeat([]string{projectDir}, w.merged)
	for i := 0; i < len(w.documents); i++ {
		for _, name := range references(w.documents[i]) {
			path := name.Text
			if !filepath.IsAbs(path) {
				path = filepath.Join(dirs[i], path)
			}
			if slices.Contains(w.paths, path) {
				continue
			}
			if file, err := readFile(path); err == nil {
				_ = w.add(file)
				dirs = append(dirs, slices.Repeat([]string{file.Dir}, len(w.documents)-len(dirs))...)
			}
		}
	}
}

// references lists the names of other Compose files in a document.
func references(root *project.Value) (names []*project.Value) {
	collect := func(v *project.Value) {
		if v.Kind == document.String {
			names = append(names, v)
		}
	}
	if include := root.Field("include"); include != nil {
		for _, item := range include.Items {
			if path := item.Field("path"); path != nil {
				item = path
			}
			visit(item, collect)
		}
	}
	if services := root.Field("services"); services != nil {
		for _, service := range services.Entries {
			visit(service.Value.Field("extends").Field("file"), collect)
		}
	}
	return names
}

// latestFirst returns the documents, with each one before those that it overrides.
func (w *writtenFiles) latestFirst() []*project.Value {
	documents := slices.Clone(w.documents)
	slices.Reverse(documents[:w.merged])
	return documents
}

func visit(v *project.Value, f func(*project.Value)) {
	if v == nil {
		return
	}
	f(v)
	for _, item := range v.Items {
		visit(item, f)
	}
	for _, e := range v.Entries {
		visit(e.Value, f)
	}
}

// These bound a file once its aliases are expanded.
const (
	mostValues = 200_000
	mostDepth  = 100
)

// A converter makes Values of YAML nodes, and expands aliases and merge keys.
type converter struct {
	file         string
	count, depth int
	problem      *document.Problem
}

func (c *converter) value(n *yaml.Node, path string) *project.Value {
	v := &project.Value{At: project.Location{File: c.file, Position: positionOf(n), Path: path}}
	c.count++
	c.depth++
	defer func() { c.depth-- }()
	if c.file != "" && (c.count > mostValues || c.depth > mostDepth) {
		c.fail(project.Location{File: c.file, Position: v.At.Position},
			"the file is too large or too deep once its aliases are expanded")
	}
	switch {
	case c.problem != nil:
	case n.Kind == yaml.AliasNode:
		return c.value(n.Alias, path)
	case n.Kind == yaml.SequenceNode:
		v.Kind = document.List
		for i, item := range n.Content {
			v.Items = append(v.Items, c.value(item, path+"["+strconv.Itoa(i)+"]"))
		}
	case n.Kind == yaml.MappingNode:
		v.Kind = document.Map
		c.entries(v, n)
	default:
		v.Kind, v.Text = scalarKind(n), n.Value
	}
	return v
}

func (c *converter) fail(at project.Location, message string) {
	if c.problem == nil {
		c.problem = new(problemAt(at, message))
	}
}

// entries fills in a map. Its own keys win over those that it merges.
func (c *converter) entries(v *project.Value, n *yaml.Node) {
	var merged []project.Entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if key.ShortTag() == "!!merge" {
			from := c.value(pair[1], v.At.Path)
			for _, source := range append(from.Items, from) {
				merged = append(merged, source.Entries...)
			}
			continue
		}
		value := c.value(pair[1], document.JoinPath(v.At.Path, key.Value))
		if value.Kind == document.Null || value.Kind >= document.List {
			value.At.Position = positionOf(key)
		}
		if first := lines[key.Value]; first != 0 {
			at := project.Location{File: c.file, Position: positionOf(key), Path: value.At.Path}
			c.fail(at, "is written twice, also on line "+strconv.Itoa(first)+"; keep one")
		}
		lines[key.Value] = key.Line
		v.Entries = append(v.Entries, project.Entry{Key: key.Value, KeyAt: positionOf(key), Value: value})
	}
	for _, e := range merged {
		if lines[e.Key] == 0 {
			lines[e.Key] = e.KeyAt.Line
			v.Entries = append(v.Entries, e)
		}
	}
}

func positionOf(n *yaml.Node) document.Position {
	return document.Position{Line: n.Line, Column: n.Column}
}

func scalarKind(n *yaml.Node) document.Kind {
	switch n.ShortTag() {
	case "!!null":
		return document.Null
	case "!!bool":
		return document.Bool
	case "!!int", "!!float":
		return document.Number
	default:
		return document.String
	}
}
