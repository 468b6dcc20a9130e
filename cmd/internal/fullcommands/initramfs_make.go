package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/image"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/workloads"
	"podinit/vm/initramfs"
)

// An initramfsRequest says what to pack, and where.
type initramfsRequest struct {
	// Out is a file, or "-" for Stdout.
	Out    string
	Stdout io.Writer
	// Settings are KEY=VALUE, and Files SOURCE:/PATH.
	Settings, Files     []string
	Init, KernelModules string
	// RunFlags are for the `podinit run` in the machine.
	RunFlags []string
	Sources  []manifest.Source
	Options  manifest.Options
	Images   image.Resolver
	Warn     func(error)
}

// makeInitramfs writes an archive that boots the request's pod.
func makeInitramfs(r initramfsRequest) error {
	earlier, _ := os.Stat(r.Out)
	b := initramfs.New(earlier, r.Warn)
	if err := r.packMachine(b); err != nil {
		return err
	}
	pod, err := r.packManifests(b)
	if err != nil {
		return err
	}
	release, err := r.packImages(b, pod)
	defer release()
	if err != nil {
		return err
	}
	if r.Out == "-" {
		return b.Write(r.Stdout)
	}
	if err := replaceFile(r.Out, b.Write); err != nil {
		return fmt.Errorf("write %s: %w", r.Out, err)
	}
	return nil
}

func (r *initramfsRequest) packMachine(b *initramfs.Builder) (errs error) {
	check := func(what string, err error) {
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", what, err))
		}
	}
	for _, pair := range r.Settings {
		key, value, _ := strings.Cut(pair, "=")
		check("--set "+pair, b.Set(key, value))
	}
	for _, pair := range r.Files {
		if source, target, found := strings.Cut(pair, ":/"); found && source != "" {
			check("--add "+pair, b.Add(source, "/"+target))
		} else {
			check("--add "+pair, errors.New("must be SOURCE:/PATH"))
		}
	}
	if err := b.AddInit(cmp.Or(r.Init, "/proc/self/exe")); err != nil {
		return errors.Join(errs, err)
	}
	check("--kernel-modules", b.AddModules(r.KernelModules))
	return errs
}

func (r *initramfsRequest) packManifests(b *initramfs.Builder) (*manifest.Pod, error) {
	for _, flag := range r.RunFlags {
		if err := b.Set("run", flag); err != nil {
			return nil, err
		}
	}
	opts := r.Options
	// Absolute host paths are the machine's; the rest are looked for as they are packed.
	opts.SkipFiles, opts.Workloads = true, true
	pod, warnings, err := loader.Load(r.Sources, opts, workloads.Read)
	for _, warning := range warnings {
		opts.Warn(warning)
	}
	if err != nil {
		return nil, err
	}
	return pod, b.AddPod(r.Sources, opts)
}

// packImages returns a function to call once the archive is written.
func (r *initramfsRequest) packImages(b *initramfs.Builder, pod *manifest.Pod) (release func(), err error) {
	resolver := r.Images
	resolver.RefuseUnused, resolver.Warn = true, func(string) {}
	images, leases, err := resolver.Find(pod)
	scratch := ""
	release = func() {
		for _, lease := range leases {
			_ = lease.Close()
		}
		if scratch != "" {
			_ = remove.Tree(scratch)
		}
	}
	if err != nil || len(images) == 0 {
		return release, err
	}
	if scratch, err = os.MkdirTemp("", "podinit-initramfs-"); err != nil {
		return release, err
	}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if err := b.AddImage(name, images[name], scratch); err != nil {
			return release, fmt.Errorf("image %s: %w", name, err)
		}
	}
	return release, pod.UseImages(images)
}

// replaceFile leaves the old file or the whole new one, which only its owner may read.
func replaceFile(name string, write func(io.Writer) error) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		// A device, a pipe or a link is written through.
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return errors.Unwrap(err)
		}
		return errors.Join(write(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+"-")
	if err != nil {
		return errors.Unwrap(err)
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}
