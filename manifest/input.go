package manifest

import (
	"io"
	"slices"

	"podinit/internal/document"
)

// Source is one file of manifests.
type Source struct {
	// File names it in messages, and the pod unless it names itself.
	File string
	// Dir is the absolute directory where its relative paths start.
	Dir string
	// Text is its content, as Read returns it.
	Text []byte
}

// The limits on one file, which are far above real use.
const (
	maxFileBytes = 4 << 20
	maxValues    = 500_000
	// maxTextBytes bounds the text that a pod's variables and files come to.
	maxTextBytes = 8 * maxFileBytes
)

func fileLimits() document.Limits {
	return document.Limits{Noun: "manifest", Bytes: maxFileBytes, Values: maxValues}
}

// Read reads as much of a manifest as it takes to load it or refuse it as too large.
func Read(r io.Reader) ([]byte, error) { return fileLimits().Read(r) }

type format int

const (
	unknownFormat format = iota
	nativeFormat
	kubernetesFormat
	appcFormat
	bundleFormat
)

// An input is a parsed Source.
type input struct {
	Source
	// findings holds what is wrong with the file, whichever pod is chosen.
	findings *document.Findings
	text     []byte // as UTF-8
	format   format
	root     document.Place // the one document, for every format but Kubernetes
	objects  []*object      // for Kubernetes
}

func parse(source Source, opts Options) *input {
	in := &input{Source: source, findings: &document.Findings{File: source.File}}
	if fault := in.read(opts); fault != nil {
		in.format = unknownFormat
		in.findings.Errorf(document.Place{Position: fault.Position}, "%s", fault.Message)
	}
	return in
}

func (in *input) read(opts Options) *document.SyntaxError {
	file, err := document.Parse(in.File, in.Text, fileLimits())
	if err != nil {
		return err
	}
	in.text = file.Text
	documents := file.Documents
	if len(documents) == 0 {
		return &document.SyntaxError{Message: "the manifest is empty; it needs at least `apps`"}
	}
	root := documents[0]
	in.root = document.Place{File: in.File, Position: root.Position, Node: root}
	switch {
	case root.Has("acKind", "acVersion"):
		in.format = appcFormat
	case root.Has("ociVersion"):
		in.format = bundleFormat
	case slices.ContainsFunc(documents, func(n *document.Node) bool { return n.Has("kind", "apiVersion") }):
		in.format = kubernetesFormat
		in.readObjects(documents, opts.Lenient)
		return nil
	default:
		in.format = nativeFormat
	}
	if len(documents) > 1 {
		return &document.SyntaxError{
			Position: documents[1].Position,
			Message:  "a second document starts here; only Kubernetes objects can share a file",
		}
	} else if root.Kind != document.Map {
		return &document.SyntaxError{Position: root.Position, Message: "expected a map with `apps`, got " + root.Describe()}
	}
	return nil
}

// readDocuments parses a manifest that is held in something else, such as an annotation or an image.
func readDocuments(data []byte, name string) ([]*document.Node, *document.SyntaxError) {
	file, err := document.Parse(name, data, fileLimits())
	return file.Documents, err
}
