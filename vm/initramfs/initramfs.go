// Package initramfs packs podinit, a pod or an application, and all that it needs into a bootable archive.
// It also gathers the same for a machine that is running. Only the full program imports it.
package initramfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"podinit/image"
	"podinit/internal/atomicfile"
	"podinit/vm/delivery"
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
	// RunFlags are for the `podinit run` in the machine, but for those about variables and profiles.
	// The Options of Manifests have what all of them mean.
	RunFlags []string
	// Network is the value of --net, if that is among them.
	Network string
	Manifests
	Images image.Resolver
	Warn   func(error)
}

// Make writes an archive that boots the request's pod. The same input gives the same bytes.
func Make(r Request) error {
	earlier, _ := os.Stat(r.Out)
	if r.isApplication() && r.Network == "" {
		r.leaveNetworkOpen()
	}
	b := newBuilder(earlier, r.Warn)
	defer b.close()
	if err := b.addMachine(r); err != nil {
		return err
	}
	l, err := r.load("")
	if err != nil {
		return err
	}
	operands, err := b.addManifests(&r.Manifests, layout{lasts: b.settings.IsAppliance()})
	for _, operand := range operands {
		err = errors.Join(err, b.set("manifest", operand))
	}
	if err != nil {
		return err
	}
	if err := b.addImages(l, r.Images); err != nil {
		return err
	}
	b.warnOfMissingPrograms(l.apps())
	b.addHelpers(r.hasOwnNetwork())
	if b.settings.IsAppliance() && !b.settings.KeepsState() {
		b.warn(errors.New("no disk is mounted on /var/lib/podinit, so the appliance will forget its data and " +
			"all that is applied to it; add one with --set mount=DEVICE:/var/lib/podinit"))
	}
	if r.Out == "-" {
		return b.write(r.Stdout)
	}
	if err := replaceFile(r.Out, b.write); err != nil {
		return fmt.Errorf("write %s: %w", r.Out, err)
	}
	return nil
}

// hasOwnNetwork reports whether the pods are to have a network of their own, with a way out.
func (r *Request) hasOwnNetwork() bool {
	if r.Network == "" {
		return r.isApplication()
	}
	return !slices.Contains([]string{"host", "private", "none"}, r.Network)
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
	flags, secrets := r.splitVariables()
	if len(secrets) > 0 {
		const file = "/etc/podinit/variables.env"
		flags = append(flags, "--env-file="+file)
		check("--env-file", b.addText(file, delivery.EnvFile(secrets), 0o600))
	}
	if r.isApplication() && r.Network == "" {
		// Its pods find each other by name, which they cannot on the machine's own network.
		flags = append(flags, "--net=auto")
	}
	for _, flag := range append(flags, r.RunFlags...) {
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
	check("--kernel-modules", b.addModules(r.KernelModules, r.hasOwnNetwork()))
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
