// Package format holds what the readers of the manifest formats share.
//
// Each reader rewrites its format's tree until the native decoder can read it, and the values keep their places in the
// user's file. A Table gives every field of the format a verdict, a Filter applies it, Underlay merges what the reader
// has made into the tree, and ApplyAnnotation adds podinit's own fields.
package format

import (
	"podinit/internal/document"
	"podinit/manifest"
)

// An Input is a parsed Source.
type Input struct {
	manifest.Source
	// Findings holds what is wrong with the file, whichever pod is chosen.
	Findings *document.Findings
	// Documents is empty if the file could not be parsed. Root is the first of them.
	Documents []*document.Node
	Root      document.Place

	utf8Text []byte
}

// Parse parses a source. Any error is in the result's Findings.
func Parse(source manifest.Source) *Input {
	in := &Input{Source: source, Findings: &document.Findings{File: source.File}}
	switch file, err := source.Parse(); {
	case err != nil:
		in.Findings.Unparsable(err)
	case len(file.Documents) == 0:
		in.Findings.Errorf(document.Place{}, "the manifest is empty; it needs at least `apps`")
	default:
		in.Documents, in.utf8Text = file.Documents, file.Text
		in.Root = document.Root(in.File, file.Documents[0])
	}
	return in
}

// IsOneMap reports whether the file is a single map, as it is in every format but Kubernetes. If it is not, the
// reason is in the input's Findings.
func (in *Input) IsOneMap() bool {
	switch {
	case len(in.Documents) == 0:
	case len(in.Documents) > 1:
		second := document.Root(in.File, in.Documents[1])
		in.Findings.Errorf(second, "a second document starts here; only Kubernetes objects can share a file")
	case !in.Root.IsMap():
		in.Findings.Errorf(in.Root, "expected a map with `apps`, got %s", in.Root.Node.Describe())
	default:
		return true
	}
	return false
}
