package lifecycle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/ociversion"
)

// A Bundle is a directory with a config.json.
type Bundle struct {
	Spec *specs.Spec
	// name is the directory as the caller gave it, and dir its absolute path.
	name, dir string
	text      []byte
}

// ReadBundle reads the config in dir.
func ReadBundle(dir string) (*Bundle, error) {
	absolute, err := filepath.Abs(dir)
	if err == nil {
		err = unix.Access(dir, unix.F_OK)
	}
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", dir, err)
	}
	spec, text, err := readSpec(filepath.Join(absolute, configFile))
	if err != nil {
		return nil, err
	}
	return &Bundle{Spec: spec, name: dir, dir: absolute, text: text}, nil
}

// Enter makes the bundle the working directory, as the config's relative paths and its hooks need.
func (b *Bundle) Enter() error {
	if err := unix.Chdir(b.name); err != nil {
		return fmt.Errorf("bundle %s: %w", b.name, err)
	}
	return nil
}

// explain names the file that an error is about.
func (b *Bundle) explain(err error) error {
	return fmt.Errorf("%s: %w", filepath.Join(b.dir, configFile), err)
}

// readSpec returns a spec that has a root, a process and a linux section.
func readSpec(name string) (spec *specs.Spec, text []byte, err error) {
	if text, err = ReadJSON(name); err != nil {
		return nil, nil, err
	}
	spec = &specs.Spec{}
	if err := DecodeJSON(name, text, spec); err != nil {
		return nil, nil, err
	}
	switch {
	case !strings.HasPrefix(spec.Version, "1."):
		err = fmt.Errorf("ociVersion is %q, and podinit reads 1.0.0 to %s", spec.Version, specs.Version)
	case spec.Root == nil || spec.Root.Path == "":
		err = errors.New("root.path is missing")
	case spec.Process == nil:
		err = errors.New("process is missing")
	default:
		spec.Linux = cmp.Or(spec.Linux, &specs.Linux{})
		settlePidsLimit(spec.Linux.Resources, spec.Version)
		return spec, text, nil
	}
	return nil, nil, fmt.Errorf("%s: %w", name, err)
}

// settlePidsLimit replaces a pids limit of 0 by what it means in that version of the
// specification: nothing, or room for the first process alone. r may be nil.
func settlePidsLimit(r *specs.LinuxResources, version string) {
	if r == nil || r.Pids == nil || r.Pids.Limit == nil || *r.Pids.Limit != 0 {
		return
	}
	r.Pids = nil
	if ociversion.ZeroPidsIsALimit(version) {
		r.Pids = &specs.LinuxPids{Limit: new(int64(1))}
	}
}

// ReadJSON reads a file for DecodeJSON, or for "-" stdin.
func ReadJSON(name string) (text []byte, err error) {
	const maxBytes = 16 << 20
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	text, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxBytes>>20)
	}
	return text, err
}

// DecodeJSON reads a part of the runtime specification, and says on which line an error is.
func DecodeJSON[T any](name string, text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	if err == nil {
		return nil
	}
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
		err = fmt.Errorf("%s: want %s, not %s", cmp.Or(mismatch.Field, "the document"), mismatch.Type, mismatch.Value)
	}
	return fmt.Errorf("%s:%d: %w", name, 1+bytes.Count(text[:offset], []byte("\n")), err)
}
