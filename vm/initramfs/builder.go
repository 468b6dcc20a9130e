package initramfs

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/image/fetch"
	"podinit/internal/remove"
	"podinit/internal/rootless"
	"podinit/vm"
	"podinit/vm/delivery"
	"podinit/vm/internal/cpio"
	"podinit/vm/internal/kmod"
)

const self = "/proc/self/exe"

// A builder gathers an initramfs. It reads the contents of trees only in write.
type builder struct {
	archive  cpio.Archive
	settings vm.Settings
	// written is the settings, as the file will hold them.
	written map[string][]string
	// processor is /init's.
	processor elf.Machine
	warn      func(error)

	// isForRunningMachine leaves to the machine all that has an absolute path.
	isForRunningMachine bool
	listing             delivery.Listing
	// manifests has the machine's paths of those, and is true for one that another includes.
	manifests map[string]bool

	// The images' leases and the scratch directory last until close.
	leases  []*os.File
	scratch string
}

// newBuilder returns a builder that leaves the file earlier, which may be nil, out of every tree.
func newBuilder(earlier fs.FileInfo, warn func(error)) *builder {
	return &builder{
		archive:   cpio.Archive{Skip: earlier, Warn: warn},
		written:   map[string][]string{},
		warn:      warn,
		listing:   delivery.Listing{Version: delivery.Version, Images: map[string]delivery.Image{}},
		manifests: map[string]bool{},
	}
}

func (b *builder) close() {
	for _, lease := range b.leases {
		_ = lease.Close()
	}
	if b.scratch != "" {
		_ = remove.Tree(b.scratch)
	}
}

// set adds one of the machine's settings.
func (b *builder) set(key, value string) error {
	err := b.settings.Set(key, value)
	if err == nil {
		b.written[key] = append(b.written[key], value)
	}
	return err
}

// addTree copies a file or directory of the host to an absolute path.
func (b *builder) addTree(source, target string) error {
	if rootless.Begun() {
		// This is how the real root's files look from a user namespace.
		const unmapped = 65534
		return b.archive.AddTree(target, source, unmapped)
	}
	return b.archive.AddTree(target, source)
}

func (b *builder) addText(name, text string, mode uint32) error {
	return b.archive.Add(name, cpio.Entry{Mode: unix.S_IFREG | mode, Text: text})
}

// addInit makes a podinit binary, for any processor, the archive's /init.
func (b *builder) addInit(binary string) error {
	program, err := readELF(binary)
	if err != nil {
		return err
	}
	if program.loader != "" {
		return fmt.Errorf("%s needs shared libraries; "+
			"name a static podinit, as `make build` writes, with --init", binary)
	}
	b.processor = program.processor
	return b.archive.Add("/init", cpio.Entry{Mode: unix.S_IFREG | 0o755, Source: binary})
}

// addModules copies the modules that the settings list, and those that every
// machine has a use for, from a kernel's directory of them. It follows addInit.
func (b *builder) addModules(dir string, hasOwnNetwork bool) error {
	asked := b.settings.Modules()
	if dir == "" {
		if len(asked) > 0 && !b.archive.Has(kmod.Dir) {
			return fmt.Errorf("is needed for the modules %s", strings.Join(asked, ", "))
		}
		b.warnOfDrivers(nil, nil)
		return nil
	}
	// The directory's own name is the kernel's release.
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	index, err := kmod.Open(dir)
	if err != nil {
		return fmt.Errorf("%w; name a directory such as /lib/modules/RELEASE", err)
	}
	helpful := slices.DeleteFunc(kmod.Helpful(), func(module string) bool {
		_, err := index.Files(module)
		return err != nil
	})
	for _, module := range sharedNetworkModules() {
		if files, _ := index.Files(module); hasOwnNetwork && len(files) > 0 {
			// These names are sound.
			_ = b.set("modules", module)
		}
	}
	files, dep, err := index.Subset(append(helpful, b.settings.Modules()...))
	if err != nil {
		return err
	}
	b.warnOfDrivers(index, files)
	target := filepath.Join(kmod.Dir, filepath.Base(dir))
	builtIn, _ := os.ReadFile(filepath.Join(dir, "modules.builtin"))
	err = errors.Join(
		b.addText(target+"/modules.dep", dep, 0o644),
		b.addText(target+"/modules.builtin", string(builtIn), 0o644),
	)
	for _, file := range files {
		module, processor, readErr := readModule(filepath.Join(dir, file))
		if readErr != nil {
			return fmt.Errorf("%s: %w", file, readErr)
		}
		if processor != b.processor {
			return errors.New("this kernel is for another processor than /init; name a podinit for it with --init")
		}
		err = errors.Join(err, b.addText(filepath.Join(target, kmod.Plain(file)), string(module), 0o644))
	}
	return err
}

// readModule reads a module and decompresses it, which not every kernel can.
func readModule(name string) (module []byte, processor elf.Machine, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, 0, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	plain, err := fetch.Decompress(file)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = plain.Close() }()
	module, err = io.ReadAll(plain)
	header, isELF := parseELF(bytes.NewReader(module))
	if err == nil && !isELF {
		err = errors.New("is not a module of a 64-bit kernel")
	}
	return module, header.processor, err
}

// write writes the archive. It first adds the settings, and the mount points that a read-only root would lack.
func (b *builder) write(to io.Writer) error {
	if b.archive.Has(vm.SettingsFile) {
		return fmt.Errorf("an added %s would be replaced; give its settings with --set", vm.SettingsFile)
	}
	if err := b.finishListing(); err != nil {
		return err
	}
	// These types always encode.
	listing, _ := json.Marshal(b.listing)
	const consoleMajor, consoleMinor = 5, 1
	console := cpio.Entry{Mode: unix.S_IFCHR | 0o600, Device: unix.Mkdev(consoleMajor, consoleMinor)}
	errs := []error{
		b.archive.Add("/dev/console", console),
		b.archive.Add("/tmp", cpio.Entry{Mode: unix.S_IFDIR | 0o1777}),
		b.addText(vm.SettingsFile, b.settingsText(), 0o600),
		b.addText(delivery.ListingFile, string(listing), 0o600),
	}
	for _, dir := range append(b.settings.MountPoints(), "/proc", "/sys", "/run", delivery.ImagesDir) {
		errs = append(errs, b.archive.Mkdir(dir))
	}
	if !b.archive.Has("/etc/resolv.conf") {
		errs = append(errs, b.addText("/etc/resolv.conf", "", 0o644))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return b.archive.Write(to)
}

func (b *builder) settingsText() string {
	text := fmt.Sprintf("version: %d\n", vm.SettingsVersion)
	for _, key := range vm.Keys() {
		if len(b.written[key]) > 0 {
			text += key + ":\n"
		}
		for _, value := range b.written[key] {
			// YAML has all of Go's escapes.
			text += fmt.Sprintf("  - %+q\n", value)
		}
	}
	return text
}
