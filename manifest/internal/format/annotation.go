package format

import (
	"bytes"
	"cmp"
	"slices"

	"podinit/internal/document"
	"podinit/manifest"
)

// ApplyAnnotation writes the annotation's fields over the pod's map, and those
// of its `apps` over the apps of the same name.
func ApplyAnnotation(
	d *document.Decoder, in *Input, annotation document.Place, pod *document.Node, apps []document.Place,
) {
	const want = "YAML or JSON as text; in YAML, start it with |"
	if !annotation.Written() || !d.Expect(annotation, document.String, want) {
		return
	}
	relocate := in.positionsWithin(annotation.Node)
	file, err := manifest.Source{Text: []byte(annotation.Node.Text)}.Parse()
	documents := file.Documents
	switch {
	case err != nil:
		d.Errorf(annotation.MovedTo(relocate(err.Position)), "%s", err.Message)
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
				apps[i].Node.Overlay(d, extra)
			}
		}
	}
	annotation.Node.Remove("apps")
	pod.Overlay(d, annotation)
}

// positionsWithin maps positions in a string to the file. Only a YAML block
// keeps its lines; anywhere in another string is that string's position.
func (in *Input) positionsWithin(text *document.Node) func(document.Position) document.Position {
	lines := bytes.Split(in.utf8Text, []byte("\n"))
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
