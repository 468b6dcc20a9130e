package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
	"go.yaml.in/yaml/v4"

	"podinit/controller"
	"podinit/image"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0"
	"podinit/vm"
)

const (
	defaultConfigFile = "/etc/podinit/config.yaml"
	maxConfigBytes    = 1 << 20
	// maxConfigValues counts an alias each time that it is used.
	maxConfigValues   = 100_000
	maxConfigProblems = 200
)

// operatorConfig is what the operator's file says.
type operatorConfig struct {
	images      image.Options
	forbidden   forbidden
	confinement oci.Confinement
	records     stage0.RecordLimits
	network     networkSettings
	serving     controller.KindSettings
	// slice is the cgroupParent, if that is one of systemd's.
	slice string
}

func configFlag() cli.Flag {
	return &cli.GenericFlag{
		Name:        "config",
		Value:       &configFile{},
		Usage:       "read the operator's settings from `FILE`",
		DefaultText: defaultConfigFile + ", if it exists",
	}
}

// A configFile is the value of --config. It keeps what the file said, because a
// second read of a pipe would find it empty and so drop every rule.
type configFile struct {
	name   string
	once   sync.Once
	config operatorConfig
	err    error
}

func (f *configFile) String() string { return f.name }

func (f *configFile) Set(name string) error {
	f.name = name
	return nil
}

// loadConfig returns the operator's settings. A command reads the file once, however often it asks.
func loadConfig(c *cli.Context) (operatorConfig, error) {
	file, isFlag := c.Generic("config").(*configFile)
	if !isFlag {
		return readConfig(c)
	}
	file.once.Do(func() { file.config, file.err = readConfig(c) })
	return file.config, file.err
}

// readConfig adds what a virtual machine hides from its apps to the file's settings.
func readConfig(c *cli.Context) (operatorConfig, error) {
	config, err := readConfigFile(c)
	config.confinement.MaskedPaths = append(config.confinement.MaskedPaths, vm.MaskedPaths()...)
	return config, err
}

func readConfigFile(c *cli.Context) (operatorConfig, error) {
	name := defaultConfigFile
	if c.IsSet("config") {
		name = c.String("config")
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) && !c.IsSet("config") {
		return operatorConfig{}, nil
	}
	var text []byte
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
		_ = file.Close()
	}
	if err != nil {
		return operatorConfig{}, fmt.Errorf("cannot read the operator's file %s: %w", name, errors.Unwrap(err))
	}
	return parseConfig(name, text)
}

// parseConfig's error is a manifest.Problems.
func parseConfig(name string, text []byte) (config operatorConfig, err error) {
	r := &configReader{file: name}
	if root := r.document(text); root != nil {
		r.fields(setting{node: root}, map[string]func(setting){
			"allow":            func(s setting) { config.forbidden = r.forbidden(s) },
			"seccompProfile":   func(s setting) { config.confinement.SeccompProfile = r.filePath(s) },
			"maskedPaths":      func(s setting) { config.confinement.MaskedPaths = r.pathsInApp(s) },
			"readonlyPaths":    func(s setting) { config.confinement.ReadonlyPaths = r.pathsInApp(s) },
			"network":          func(s setting) { config.network = r.network(s) },
			"cgroupParent":     func(s setting) { config.confinement.CgroupParent, config.slice = r.cgroupParent(s) },
			"mountPropagation": func(s setting) { config.confinement.FollowMounts = r.mountPropagation(s) },
			"records":          func(s setting) { config.records = r.recordLimits(s) },
			"serving":          func(s setting) { config.serving = r.serving(s) },
			"images":           func(s setting) { r.imageLimits(s, &config.images) },
			"registries":       func(s setting) { config.images.Registries = r.registries(s) },
		})
	}
	if len(r.problems) > 0 {
		return operatorConfig{}, r.problems
	}
	return config, nil
}

func (r *configReader) recordLimits(s setting) (limits stage0.RecordLimits) {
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
	if len(text) > maxConfigBytes {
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
