package manifest

import (
	"bytes"
	"cmp"
	"slices"
)

// specAnnotation holds podinit's own fields in a file that other tools must
// still accept.
const specAnnotation = "podinit/spec"

// applyAnnotation writes the annotation's fields over the pod's map, and those
// of its `apps` over the apps of the same name.
func (d *decoder) applyAnnotation(in *input, annotation place, pod *node, apps []place) {
	if !annotation.written() || !d.expect(annotation, stringKind, "YAML or JSON as text; in YAML, start it with |") {
		return
	}
	relocate := in.positionsWithin(annotation.node)
	documents, fault := readDocuments([]byte(annotation.node.text), "")
	switch {
	case fault != nil:
		annotation.position = relocate(fault.position)
		d.errorf(annotation, "%s", fault.message)
		return
	case len(documents) == 0:
		return
	case len(documents) > 1:
		d.errorf(annotation, "holds more than one document")
		return
	}
	annotation.node = documents[0]
	annotation.node.visit(func(n *node) {
		n.position = relocate(n.position)
		for i := range n.entries {
			n.entries[i].keyAt = relocate(n.entries[i].keyAt)
		}
	})
	var names []string
	for _, app := range apps {
		names = append(names, app.field("name").text())
	}
	if extras := annotation.field("apps"); extras.written() && d.expect(extras, listKind, "a list") {
		for _, extra := range extras.items() {
			name := extra.field("name")
			switch i := slices.Index(names, name.text()); {
			case d.full() || !d.expect(extra, mapKind, "a map"):
			case !name.written():
				d.errorf(name, "is required, to say which app is meant")
			case i < 0:
				d.errorf(name, "the pod has no app %q%s", name.text(), didYouMean(name.text(), names))
			default:
				extra.node.remove("name")
				apps[i].node.overlay(d, extra)
			}
		}
	}
	annotation.node.remove("apps")
	pod.overlay(d, annotation)
}

// positionsWithin maps positions in a string to the file. Only a YAML block
// keeps its lines; anywhere in another string is that string's position.
func (in *input) positionsWithin(text *node) func(position) position {
	lines := bytes.Split(in.text, []byte("\n"))
	if !text.block || text.line >= len(lines) {
		return func(position) position { return text.position }
	}
	indent := 0
	for _, line := range lines[text.line:] {
		if len(bytes.TrimSpace(line)) > 0 {
			indent = len(line) - len(bytes.TrimLeft(line, " "))
			break
		}
	}
	return func(inner position) position {
		return position{text.line + cmp.Or(inner.line, 1), indent + inner.column}
	}
}
