// Package kmod finds and loads kernel modules, by the lists that depmod writes.
package kmod

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir holds a directory of modules for each kernel release.
const Dir = "/lib/modules"

// Helpful lists the modules that every machine loads if it has them: for apps'
// layers, and for the power button under ACPI and under a device tree.
func Helpful() []string { return []string{"overlay", "evdev", "button", "gpio_pl061", "gpio_keys"} }

// Canonical is the one spelling of a name, in which the kernel takes - for _.
func Canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// NameOf returns the canonical name of the module in a file.
func NameOf(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".")
	return Canonical(name)
}

// Plain is the name of a module's file once that is decompressed.
func Plain(file string) string {
	if path.Ext(file) == ".ko" {
		return file
	}
	return strings.TrimSuffix(file, path.Ext(file))
}

// ErrCompressed means that the kernel has refused a compressed module.
var ErrCompressed = errors.New("if this kernel cannot decompress modules, decompress them and run depmod")

// An Index knows the modules of one kernel.
type Index struct {
	dir string
	// files lists a module's file, and then those that must be loaded before it, last first.
	files map[string][]string
	// softDeps are the modules or aliases that a module asks for as it starts.
	softDeps map[string][]string
	aliases  map[string][]string
	builtIn  map[string]bool
}

// Open reads a directory such as /lib/modules/RELEASE.
func Open(dir string) (*Index, error) {
	x := &Index{
		dir:      dir,
		files:    map[string][]string{},
		softDeps: map[string][]string{},
		aliases:  map[string][]string{},
		builtIn:  map[string]bool{},
	}
	err := x.read("modules.dep", func(words []string) {
		words[0] = strings.TrimSuffix(words[0], ":")
		x.files[NameOf(words[0])] = words
	})
	if err != nil {
		return nil, fmt.Errorf("there are no modules for this kernel: %w", err)
	}
	// The other lists are optional.
	_ = x.read("modules.builtin", func(words []string) { x.builtIn[NameOf(words[0])] = true })
	_ = x.read("modules.softdep", func(words []string) {
		if len(words) > 3 && words[0] == "softdep" && words[2] == "pre:" {
			name, before := Canonical(words[1]), words[3:]
			if post := slices.Index(before, "post:"); post >= 0 {
				before = before[:post]
			}
			x.softDeps[name] = append(x.softDeps[name], before...)
		}
	})
	_ = x.read("modules.alias", func(words []string) {
		if len(words) == 3 && words[0] == "alias" && !strings.Contains(words[1], "*") {
			alias := Canonical(words[1])
			x.aliases[alias] = append(x.aliases[alias], Canonical(words[2]))
		}
	})
	return x, nil
}

func (x *Index) read(list string, line func(words []string)) error {
	text, err := os.ReadFile(path.Join(x.dir, list))
	for row := range strings.Lines(string(text)) {
		if words := strings.Fields(row); len(words) > 0 {
			line(words)
		}
	}
	return err
}

// IsBuiltIn reports whether the kernel has a module built in.
func (x *Index) IsBuiltIn(module string) bool { return x.builtIn[Canonical(module)] }

// Files lists what to load for a module, in order and with its own file last.
// The paths start at the index's directory. A module that is built in has none.
func (x *Index) Files(module string) ([]string, error) {
	name := Canonical(module)
	if x.files[name] == nil && !x.builtIn[name] {
		return nil, fmt.Errorf("module %s is not in %s", module, x.dir)
	}
	var order []string
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		files := x.files[name]
		if seen[name] || files == nil {
			return
		}
		seen[name] = true
		for _, file := range slices.Backward(files[1:]) {
			visit(NameOf(file))
		}
		for _, soft := range x.softDeps[name] {
			visit(Canonical(soft))
			for _, provider := range x.aliases[Canonical(soft)] {
				visit(provider)
			}
		}
		order = append(order, files[0])
	}
	visit(name)
	return order, nil
}

// Subset returns the files that some modules need, and a modules.dep for
// those alone, under their Plain names.
func (x *Index) Subset(modules []string) (files []string, dep string, errs error) {
	for _, module := range modules {
		needed, err := x.Files(module)
		files = append(files, needed...)
		errs = errors.Join(errs, err)
	}
	slices.Sort(files)
	files = slices.Compact(files)
	for _, file := range files {
		needed, _ := x.Files(NameOf(file))
		slices.Reverse(needed)
		for i := range needed {
			needed[i] = Plain(needed[i])
		}
		dep += strings.TrimSpace(needed[0]+": "+strings.Join(needed[1:], " ")) + "\n"
	}
	return files, dep, errs
}

// Load loads a module after those that it needs. options is keyed by canonical name.
func (x *Index) Load(module string, options map[string]string) error {
	files, err := x.Files(module)
	// A soft dependency may fail, as a driver for another CPU does; only the last one decides.
	var earlier error
	for _, file := range files {
		if err = insert(path.Join(x.dir, file), options[NameOf(file)]); err != nil {
			earlier = errors.Join(earlier, fmt.Errorf("load the module %s: %w", NameOf(file), err))
			err = earlier
		}
	}
	return err
}

func insert(name, options string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	flags := 0
	if name != Plain(name) {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	err = unix.FinitModule(int(file.Fd()), options, flags)
	switch {
	case errors.Is(err, unix.EEXIST):
		return nil
	case flags != 0 && (errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL)):
		return fmt.Errorf("%w; %w", err, ErrCompressed)
	default:
		return err
	}
}
