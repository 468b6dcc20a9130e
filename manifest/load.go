package manifest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Options say where a manifest came from and what the command line changes.
type Options struct {
	// File names the manifest in messages, and the pod unless it names itself.
	File string
	// Dir is the absolute directory where relative paths start.
	Dir string
	// SkipFiles leaves out the checks that paths exist.
	SkipFiles bool

	// Each of these replaces the manifest's value when it is set.
	Name        string
	ExitPolicy  ExitPolicy
	MaxRestarts *int
	MaxBackoff  *Seconds
	Grace       *Seconds
	Timeout     *Seconds
	HostNetwork *bool
	Hold        bool
	// Env is set in every app.
	Env Env
}

// Load reads a native manifest, JSON or YAML. When the manifest is at fault
// the error is a Problems that lists everything wrong with it.
func Load(r io.Reader, opts Options) (pod *Pod, warnings Problems, err error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, nil, err
	}
	f := &findings{file: opts.File}
	root, fault := readDocument(data, opts.File)
	if fault != nil {
		return nil, nil, Problems{f.problem(place{position: fault.position}, fault.message)}
	}

	pod = decodePod(f, root)
	pod.UID = newUID()
	if len(pod.Apps)+len(pod.Groups) > maxMembers {
		f.errorf(pod.at.field("apps"), "a pod has at most %d apps and groups", maxMembers)
	} else if !f.full() {
		pod.override(f, opts)
		pod.resolvePaths(opts.Dir)
		v := &validator{findings: f, pod: pod}
		v.checkWritten()
		pod.fillDefaults(opts)
		v.checkEffective()
		if !opts.SkipFiles {
			v.checkFiles()
		}
	}
	if len(f.errors) > 0 {
		return nil, f.warnings.sorted(), f.errors.sorted()
	}
	return pod, f.warnings.sorted(), nil
}

// newUID returns a random UUID.
func newUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func readDocument(data []byte, file string) (*node, *syntaxError) {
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
	documents, fault := readDocuments(text, file)
	switch {
	case fault != nil:
		return nil, fault
	case len(documents) == 0:
		return nil, &syntaxError{message: "the manifest is empty; it needs at least `apps`"}
	}
	root := documents[0]
	switch {
	case root.lookup("kind") != nil || root.lookup("acKind") != nil:
		return nil, &syntaxError{root.position, "Kubernetes and appc manifests are not supported; write a native manifest with `apps`"}
	case len(documents) > 1:
		return nil, &syntaxError{documents[1].position, "a second document starts here; a native manifest is one pod"}
	case root.kind != mapKind:
		return nil, &syntaxError{root.position, "expected a map with `apps`, got " + root.describe()}
	}
	return root, nil
}

func readDocuments(text []byte, file string) ([]*node, *syntaxError) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	if strings.EqualFold(filepath.Ext(file), ".json") || json.Valid(text) {
		root, fault := readJSON(text)
		return []*node{root}, fault
	}
	documents, fault := readYAML(text)
	if inner, braced := bytes.CutPrefix(bytes.TrimSpace(text), []byte("{")); fault != nil && braced && bytes.HasPrefix(bytes.TrimSpace(inner), []byte(`"`)) {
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

func decodePod(f *findings, root *node) *Pod {
	// Keys that start with x- are a place to keep YAML anchors, as in Compose.
	root.entries = slices.DeleteFunc(root.entries, func(e entry) bool { return strings.HasPrefix(e.key, "x-") })
	pod := &Pod{at: place{file: f.file, position: root.position, node: root}}
	d := &decoder{findings: f, fieldIndexes: map[reflect.Type]map[string]int{}}
	decodeInto(d, pod.at, pod)
	pod.Apps = append(slices.DeleteFunc(pod.Apps, func(a *App) bool { return a == nil }), d.inlineApps...)
	pod.Groups = append(slices.DeleteFunc(pod.Groups, func(g *Group) bool { return g == nil }), d.inlineGroups...)
	return pod
}

func (p *Pod) override(f *findings, opts Options) {
	if opts.Name != "" {
		p.Name = opts.Name
	}
	if opts.ExitPolicy != "" {
		p.ExitPolicy = opts.ExitPolicy
	}
	if opts.HostNetwork != nil {
		if p.HostNetwork && !*opts.HostNetwork {
			f.warnf(p.at.field("hostNetwork"), "is overridden by --net private")
		}
		p.HostNetwork = *opts.HostNetwork
	}
	p.MaxRestarts = firstSet(opts.MaxRestarts, p.MaxRestarts)
	p.TerminationGracePeriodSeconds = firstSet(opts.Grace, p.TerminationGracePeriodSeconds)
	p.ActiveDeadlineSeconds = firstSet(opts.Timeout, p.ActiveDeadlineSeconds)
	p.HoldOnFailure = p.HoldOnFailure || opts.Hold
	for _, app := range p.Apps {
		app.Env = app.Env.with(opts.Env)
	}
}

// with keeps a replaced variable's place in the order and puts new ones first,
// so that those that refer to either see the value, which is never expanded.
func (e Env) with(overrides Env) Env {
	added := 0
	for _, v := range overrides {
		v.Value = Literal(verbatim(string(v.Value)))
		found := false
		for i := range e {
			if e[i].Name == v.Name {
				e[i], found = v, true
			}
		}
		if !found {
			e = slices.Insert(e, added, v)
			added++
		}
	}
	return e
}

func (p *Pod) resolvePaths(dir string) {
	resolve := func(path *string) {
		if filepath.IsAbs(*path) {
			*path = filepath.Clean(*path)
		} else if *path != "" {
			*path = filepath.Join(dir, *path)
		}
	}
	for _, volume := range p.Volumes {
		if volume.HostPath != nil {
			resolve(&volume.HostPath.Path)
		}
	}
	if profile := p.SecurityContext.SeccompProfile; profile != nil {
		resolve(&profile.LocalhostProfile)
	}
	for _, app := range p.Apps {
		resolve(&app.Rootfs)
		if profile := app.SecurityContext.SeccompProfile; profile != nil {
			resolve(&profile.LocalhostProfile)
		}
	}
}
