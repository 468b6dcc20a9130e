package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// Read reads as much of a manifest as it takes to load it or refuse it as too large.
func Read(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, maxFileBytes+1)) }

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
	findings *findings
	text     []byte // as UTF-8
	format   format
	root     place     // the one document, for every format but Kubernetes
	objects  []*object // for Kubernetes
}

func parse(source Source, opts Options) *input {
	in := &input{Source: source, findings: &findings{file: source.File}}
	if fault := in.read(opts); fault != nil {
		in.format = unknownFormat
		in.findings.errorf(place{position: fault.position}, "%s", fault.message)
	}
	return in
}

func (in *input) read(opts Options) (fault *syntaxError) {
	in.text, fault = toUTF8(in.Text)
	if fault != nil {
		return fault
	}
	documents, fault := readDocuments(in.text, in.File)
	if fault != nil {
		return fault
	} else if len(documents) == 0 {
		return &syntaxError{message: "the manifest is empty; it needs at least `apps`"}
	}
	root := documents[0]
	in.root = place{file: in.File, position: root.position, node: root}
	switch {
	case root.has("acKind", "acVersion"):
		in.format = appcFormat
	case root.has("ociVersion"):
		in.format = bundleFormat
	case slices.ContainsFunc(documents, func(n *node) bool { return n.has("kind", "apiVersion") }):
		in.format = kubernetesFormat
		in.readObjects(documents, opts.Lenient)
		return nil
	default:
		in.format = nativeFormat
	}
	if len(documents) > 1 {
		return &syntaxError{
			documents[1].position,
			"a second document starts here; only Kubernetes objects can share a file",
		}
	} else if root.kind != mapKind {
		return &syntaxError{root.position, "expected a map with `apps`, got " + root.describe()}
	}
	return nil
}

func toUTF8(data []byte) ([]byte, *syntaxError) {
	if len(data) > maxFileBytes {
		return nil, &syntaxError{message: fmt.Sprintf("the manifest is larger than %d MiB", maxFileBytes>>20)}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &syntaxError{message: err.Error()}
	}
	if offset := firstNonText(text); offset >= 0 {
		return nil, &syntaxError{newCursor(text).advance(offset), "this is not UTF-8 text; save the file as UTF-8"}
	}
	if bytes.HasPrefix(text, []byte("```")) {
		return nil, &syntaxError{message: "this is a Markdown code block; remove the ``` lines around the manifest"}
	}
	return text, nil
}

func readDocuments(text []byte, file string) ([]*node, *syntaxError) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	if json.Valid(text) || isObjectStream(text) {
		return readJSON(text)
	}
	if strings.EqualFold(filepath.Ext(file), ".json") {
		return nil, jsonSyntaxError(text)
	}
	documents, fault := readYAML(text)
	if inner, braced := bytes.CutPrefix(
		bytes.TrimSpace(text),
		[]byte("{"),
	); fault != nil && braced &&
		bytes.HasPrefix(bytes.TrimSpace(inner), []byte(`"`)) {
		return nil, jsonSyntaxError(text)
	}
	return documents, fault
}

// firstNonText returns the offset of the first NUL or invalid UTF-8, or -1.
func firstNonText(text []byte) int {
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if r == 0 || (r == utf8.RuneError && size == 1) {
			return offset
		}
		offset += size
	}
	return -1
}
