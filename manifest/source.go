package manifest

import (
	"io"

	"podinit/internal/document"
)

// Source is one file of manifests. Its JSON is stored, in a Template.
type Source struct {
	// File names it in messages, and the pod unless it names itself.
	File string `json:"name"`
	// Dir is the absolute directory where its relative paths start.
	Dir string `json:"dir"`
	// Text is its content, as Read returns it.
	Text []byte `json:"text"`
	// Included are the files that its `include` matched. It is nil until the loader has read them, and then keeps
	// them for a later start.
	Included []Source `json:"included,omitzero"`
}

// MaxFileBytes is the size of the largest Source, which is far above real use.
const MaxFileBytes = 4 << 20

// FileLimits bound what a manifest may cost to read.
func FileLimits() document.Limits {
	return document.Limits{Noun: "manifest", Bytes: MaxFileBytes, Values: 500_000}
}

// Read reads as much of a manifest as it takes to load it or refuse it as too large.
func Read(r io.Reader) ([]byte, error) { return FileLimits().Read(r) }

// Parse parses the source within the limits on a manifest.
func (s Source) Parse() (document.File, *document.SyntaxError) {
	return document.Parse(s.File, s.Text, FileLimits())
}
