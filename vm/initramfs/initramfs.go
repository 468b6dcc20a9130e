// Package initramfs packs podinit, a pod and all that it needs into a bootable archive.
// Only the full program imports it.
package initramfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"podinit/image"
	"podinit/internal/atomicfile"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
)

// A Request says what to pack, and where.
type Request struct {
	// Out is a file, or "-" for Stdout.
	Out    string
	Stdout io.Writer
	// Settings are the machine's, each KEY=VALUE.
	Settings []string
	// Files are copied to the machine's root. Each is SOURCE:/PATH.
	Files []string
	// Init is the podinit to pack, if not this one.
	Init string
	// KernelModules is the /lib/modules/RELEASE of the kernel to boot.
	KernelModules string
	// RunFlags are for the `podinit run` in the machine, and Options is what they mean for the Sources.
	RunFlags []string
	Sources  []manifest.Source
	Options  manifest.Options
	Images   image.Resolver
	Warn     func(error)
}

// Make writes an archive that boots the request's pod. The same input gives the same bytes.
func Make(r Request) error {
	earlier, _ := os.Stat(r.Out)
	b := newBuilder(earlier, r.Warn)
	defer b.close()
	if err := b.addMachine(r); err != nil {
		return err
	}
	// Absolute host paths are the machine's; the rest are looked for as they are packed.
	r.Options.SkipFiles = true
	r.Options.Workloads = true
	pod, warnings, err := loader.Load(r.Sources, r.Options, extras.Readers())
	for _, warning := range warnings {
		r.Options.Warn(warning)
	}
	if err != nil {
		return err
	}
	if err := b.addPod(r.Sources, r.Options); err != nil {
		return err
	}
	if err := b.addImages(pod, r.Images); err != nil {
		return err
	}
	if r.Out == "-" {
		return b.write(r.Stdout)
	}
	if err := replaceFile(r.Out, b.write); err != nil {
		return fmt.Errorf("write %s: %w", r.Out, err)
	}
	return nil
}

// addMachine adds all that is not the pod's, and reports every error in that part of the request.
func (b *builder) addMachine(r Request) (errs error) {
	check := func(flag string, err error) {
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", flag, err))
		}
	}
	for _, pair := range r.Settings {
		key, value, _ := strings.Cut(pair, "=")
		check("--set "+pair, b.set(key, value))
	}
	for _, flag := range r.RunFlags {
		check(flag, b.set("run", flag))
	}
	for _, pair := range r.Files {
		if source, target, found := strings.Cut(pair, ":/"); found && source != "" {
			check("--add "+pair, b.addTree(source, "/"+target))
		} else {
			check("--add "+pair, errors.New("must be SOURCE:/PATH"))
		}
	}
	if err := b.addInit(cmp.Or(r.Init, self)); err != nil {
		return errors.Join(errs, err)
	}
	check("--kernel-modules", b.addModules(r.KernelModules))
	return errs
}

// replaceFile leaves the old file or the whole new one, which only its owner may read.
// A device, a pipe or a link is written through.
func replaceFile(name string, write func(io.Writer) error) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return errors.Unwrap(err)
		}
		return errors.Join(write(file), file.Close())
	}
	draft, err := atomicfile.Create(name, 0o600)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer draft.Discard()
	if err := write(draft); err != nil {
		return err
	}
	return draft.Commit(atomicfile.Unsynced)
}
