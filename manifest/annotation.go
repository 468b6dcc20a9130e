package manifest

import (
	"bytes"
	"cmp"
	"slices"

	"podinit/internal/document"
)

// specAnnotation holds podinit's own fields in a file that other tools must
// still accept.
const specAnnotation = "podinit/spec"

// applyAnnotation writes the annotation's fields over the pod's map, and those
// of its `apps` over the apps of the same name.
func (d *decoder) applyAnnotation(in *input, annotation document.Place, pod *document.Node, apps []document.Place) {
	if !annotation.Written() || !d.Expect(annotation, document.String, "YAML or JSON as text; in YAML, start it with |") {
		return
	}
	relocate := in.positionsWithin(annotation.Node)
	documents, fault := readDocuments([]byte(annotation.Node.Text), "")
	switch {
	case fault != nil:
		annotation.Position = relocate(fault.Position)
		d.Errorf(annotation, "%s", fault.Message)
		return
	case len(documents) == 0:
		return
	case len(documents) > 1:
		d.Errorf(annotation, "holds more than one document")
		return
	}
	annotation.Node = documents[0]
	annotation.Node.Visit(func(n *document.Node) {
		n.Position = relocate(n.Position)
		for i := range n.Entries {
			n.Entries[i].KeyAt = relocate(n.Entries[i].KeyAt)
		}
	})
	var names []string
	for _, app := range apps {
		names = append(names, app.Field("name").Text())
	}
	if extras := annotation.Field("apps"); extras.Written() && d.Expect(extras, document.List, "a list") {
		for _, extra := range extras.Items() {
			name := extra.Field("name")
			switch i := slices.Index(names, name.Text()); {
			case d.Full() || !d.Expect(extra, document.Map, "a map"):
			case !name.Written():
				d.Errorf(name, "is required, to say which app is meant")
			case i < 0:
				d.Errorf(name, "the pod has no app %q%s", name.Text(), document.DidYouMean(name.Text(), names))
			default:
				extra.Node.Remove("name")
				apps[i].Node.Overlay(d.Decoder, extra)
			}
		}
	}
	annotation.Node.Remove("apps")
	pod.Overlay(d.Decoder, annotation)
}

// positionsWithin maps positions in a string to the file. Only a YAML block
// keeps its lines; anywhere in another string is that string's position.
func (in *input) positionsWithin(text *document.Node) func(document.Position) document.Position {
	lines := bytes.Split(in.text, []byte("\n"))
	if !text.Block || text.Line >= len(lines) {
		return func(document.Position) document.Position { return text.Position }
	}
	indent := 0
	for _, line := range lines[text.Line:] {
		if len(bytes.TrimSpace(line)) > 0 {
			indent = len(line) - len(bytes.TrimLeft(line, " "))
			break
		}
	}
	return func(inner document.Position) document.Position {
		return document.Position{Line: text.Line + cmp.Or(inner.Line, 1), Column: indent + inner.Column}
	}
}
