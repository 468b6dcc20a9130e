package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/xrash/smetrics"
	"go.yaml.in/yaml/v4"

	"podinit/manifest"
	"podinit/stage0/pods"
	"podinit/vm"
)

const (
	maxBytes = 1 << 20
	// maxConfigValues counts an alias each time that it is used.
	maxConfigValues   = 100_000
	maxConfigProblems = 200
)

// Parse reads the text of the operator's file called name. Its error is a manifest.Problems.
func Parse(name string, text []byte) (config Config, err error) {
	r := &configReader{file: name}
	if root := r.document(text); root != nil {
		r.fields(setting{node: root}, map[string]func(setting){
			"allow":            func(s setting) { config.forbidden = r.forbidden(s) },
			"seccompProfile":   func(s setting) { config.Confinement.SeccompProfile = r.filePath(s) },
			"maskedPaths":      func(s setting) { config.Confinement.MaskedPaths = r.pathsInApp(s) },
			"readonlyPaths":    func(s setting) { config.Confinement.ReadonlyPaths = r.pathsInApp(s) },
			"network":          func(s setting) { config.Network = r.network(s) },
			"cgroupParent":     func(s setting) { config.Confinement.CgroupParent, config.Slice = r.cgroupParent(s) },
			"mountPropagation": func(s setting) { config.Confinement.FollowMounts = r.mountPropagation(s) },
			"records":          func(s setting) { config.Records = r.recordLimits(s) },
			"serving":          func(s setting) { config.Serving = r.serving(s) },
			"images":           func(s setting) { r.imageLimits(s, &config.Images) },
			"registries":       func(s setting) { config.Images.Registries = r.registries(s) },
		})
	}
	if len(r.problems) > 0 {
		return Config{}, r.problems
	}
	config.Confinement.MaskedPaths = append(config.Confinement.MaskedPaths, vm.MaskedPaths()...)
	return config, nil
}

func (r *configReader) recordLimits(s setting) (limits pods.Limits) {
	amount := func(into *int64) func(setting) { return func(s setting) { *into = r.quantity(s) } }
	r.fields(s, map[string]func(setting){
		"maxAppLogBytes": amount(&limits.AppLogBytes), "maxPodLogBytes": amount(&limits.PodLogBytes),
		"maxEndedPods": amount(&limits.EndedPods), "maxEndedBytes": amount(&limits.EndedBytes),
	})
	return limits
}

// A setting is a value of the file, with the keys that lead to it.
type setting struct {
	path string
	node *yaml.Node
}

// A configReader collects every fault of a file.
type configReader struct {
	file     string
	problems manifest.Problems
	values   int
}

func (r *configReader) fail(at setting, message string) {
	if len(r.problems) > maxConfigProblems {
		return
	} else if len(r.problems) == maxConfigProblems {
		at.path, message = "", "too many problems; the rest are not shown"
	}
	message = strings.ReplaceAll(message, "\n", "; ")
	r.problems = append(
		r.problems,
		manifest.Problem{
			File:    r.file,
			Line:    max(at.node.Line, 1),
			Column:  max(at.node.Column, 1),
			Field:   at.path,
			Message: message,
		},
	)
}

func (r *configReader) document(text []byte) (root *yaml.Node) {
	if len(text) > maxBytes {
		r.fail(setting{node: &yaml.Node{}}, "the file is larger than 1 MiB")
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			at, message := &yaml.Node{}, err.Error()
			if fault, ok := errors.AsType[*yaml.LoadError](err); ok {
				at.Line, at.Column, message = fault.Mark.Line, fault.Mark.Column, fault.Message
			}
			r.fail(setting{node: at}, "invalid YAML: "+message)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			r.fail(setting{node: document.Content[0]}, "the file may hold only one document")
		default:
			root = document.Content[0]
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// content returns the children of a map or list. Nothing counts as an empty one.
func (r *configReader) content(s setting, kind yaml.Kind, want string) []*yaml.Node {
	if r.values > maxConfigValues || isNull(s.node) {
		return nil
	}
	if s.node.Kind != kind {
		r.fail(s, "must be "+want)
		return nil
	}
	r.values += len(s.node.Content)
	if r.values > maxConfigValues {
		r.fail(s, fmt.Sprintf("the file expands to more than %d values", maxConfigValues))
		return nil
	}
	children := slices.Clone(s.node.Content)
	for i, child := range children {
		if child.Kind == yaml.AliasNode {
			children[i] = child.Alias
		}
	}
	return children
}

func (r *configReader) entries(s setting, read func(key, value setting)) {
	seen := map[string]bool{}
	for pair := range slices.Chunk(r.content(s, yaml.MappingNode, "a map"), 2) {
		name := pair[0].Value
		if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
			name = strconv.Quote(name)
		}
		key := setting{strings.TrimPrefix(s.path+"."+name, "."), pair[0]}
		if seen[name] {
			r.fail(key, "is given twice")
			continue
		}
		seen[name] = true
		read(key, setting{key.path, pair[1]})
	}
}

func (r *configReader) fields(s setting, known map[string]func(setting)) {
	r.entries(s, func(key, value setting) {
		if read := known[key.node.Value]; read != nil {
			read(value)
			return
		}
		var names []string
		for name := range known {
			if smetrics.WagnerFischer(
				strings.ToLower(fmt.Sprintf("%.64s", key.node.Value)),
				strings.ToLower(name),
				1,
				1,
				1,
			) <= 2 {
				r.fail(key, "unknown key; did you mean `"+name+"`?")
				return
			}
			names = append(names, name)
		}
		slices.Sort(names)
		r.fail(key, "unknown key; the keys here are "+strings.Join(names, ", "))
	})
}

func (r *configReader) items(s setting, read func(item setting)) {
	for i, node := range r.content(s, yaml.SequenceNode, "a list") {
		read(setting{s.path + "[" + strconv.Itoa(i) + "]", node})
	}
}

func (r *configReader) boolean(s setting) bool {
	value := strings.ToLower(s.node.Value)
	if value != "true" && value != "false" {
		r.fail(s, "must be true or false")
	}
	return value == "true"
}

// quantity reads an amount above zero.
func (r *configReader) quantity(s setting) int64 {
	value := manifest.Quantity(s.node.Value).Value()
	if value <= 0 || strings.HasSuffix(s.node.Value, "m") {
		r.fail(s, "must be an amount above 0, such as 500000 or 20Gi")
	}
	return value
}

// filePath reads a path that starts at the file's own folder.
func (r *configReader) filePath(s setting) string {
	if s.node.Value == "" || isNull(s.node) {
		r.fail(s, "must be a path")
	}
	if filepath.IsAbs(s.node.Value) {
		return s.node.Value
	}
	return filepath.Join(filepath.Dir(r.file), s.node.Value)
}
