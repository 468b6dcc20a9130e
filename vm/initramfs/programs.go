package initramfs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/vm"
	"podinit/vm/disks"
	"podinit/vm/internal/cpio"
)

// addHelpers copies from this host the programs that the machine's settings call for, unless it has them.
func (b *builder) addHelpers(hasOwnNetwork bool) {
	devices := b.settings.Devices()
	add := func(name, pack, loss string) {
		if b.hasProgram(name) {
			return
		}
		if err := b.addProgram(name); err != nil && loss != "" {
			b.warn(fmt.Errorf("%s is not packed, so %s: %w; it is in the package %s, and --add can bring a static one",
				name, loss, err, pack))
		}
	}
	if b.settings.IsAppliance() && slices.ContainsFunc(devices.Mounts, func(m vm.Mount) bool { return m.IsDevice }) {
		add(disks.Formatter, "e2fsprogs", "a blank disk cannot be formatted")
		add(disks.Checker, "e2fsprogs", "no disk is checked after a power cut")
	}
	if hasOwnNetwork && devices.Network {
		add("pasta", "passt", "the pods cannot reach out")
	}
}

// addProgram copies a program of this host to /usr/sbin, and its libraries to where its loader finds them.
func (b *builder) addProgram(name string) error {
	var source string
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if found, err := exec.LookPath(candidate); err == nil && source == "" {
			source = found
		}
	}
	if source == "" {
		return errors.New("this host has none")
	}
	program, err := readELF(source)
	if err != nil {
		return err
	}
	if program.processor != b.processor {
		return errors.New("this host's is for another processor")
	}
	libraries, err := librariesOf(source, program.loader)
	if err != nil {
		return err
	}
	for _, library := range libraries {
		if e, isThere := b.archive.Get(library); isThere && !isSameContent(e, library) {
			return fmt.Errorf("the machine has another %s than this host's needs", library)
		}
	}
	err = b.archive.Add("/usr/sbin/"+name, cpio.Entry{Mode: unix.S_IFREG | 0o755, Source: source})
	for _, library := range libraries {
		if !b.archive.Has(library) {
			err = errors.Join(err, b.archive.Add(library, cpio.Entry{Mode: unix.S_IFREG | 0o755, Source: library}))
		}
	}
	return err
}

// librariesOf asks a program's loader, as ldd does. The result has the loader too.
func librariesOf(program, loader string) (libraries []string, err error) {
	if loader == "" {
		return nil, nil
	}
	cmd := exec.Command(loader, "--list", program)
	// The machine will have no LD_PRELOAD or LD_LIBRARY_PATH.
	cmd.Env = []string{}
	listed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("list its libraries: %w", err)
	}
	for word := range strings.FieldsSeq(loader + " " + string(listed)) {
		if filepath.IsAbs(word) {
			libraries = append(libraries, filepath.Clean(word))
		}
	}
	return libraries, nil
}

func isSameContent(e cpio.Entry, name string) bool {
	packed, packedErr := os.ReadFile(e.Source)
	own, ownErr := os.ReadFile(name)
	return packedErr == nil && ownErr == nil && slices.Equal(packed, own)
}
