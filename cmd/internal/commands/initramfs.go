package commands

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

	"github.com/urfave/cli/v2"

	"podinit/image"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/vm"
	"podinit/vm/initramfs"
)

func initramfsCommand() *cli.Command {
	flags := manifestFlags()
	for _, flag := range flags {
		if network, isText := flag.(*cli.StringFlag); isText && network.Name == "net" {
			network.Value, network.Usage = "host", "`NETWORK`: host (the machine's), or another that `podinit run` takes"
		}
	}
	return &cli.Command{
		Name:      "initramfs",
		Usage:     "pack a pod and its images into an initramfs that boots it",
		ArgsUsage: "FILE... | - | BUNDLE_DIR",
		Description: `The archive has podinit as /init. The same input gives the same bytes.

Examples:
  podinit initramfs pod.yaml --out pod.cpio
  podinit initramfs pod.yaml --out pod.cpio --kernel-modules /lib/modules/$(uname -r) \
      --set modules=virtio_pci,virtio_net,virtio_blk --set ip=dhcp --set mount=/dev/vda:/data
  podinit initramfs pod.yaml --out - | gzip -n >pod.cpio.gz`,
		Flags: append(append([]cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "write the archive to `FILE`, or for - to stdout"},
			&cli.StringSliceFlag{
				Name:      "set",
				KeepSpace: true,
				Usage:     "store a setting, given as `KEY=VALUE`: " + strings.Join(vm.Keys(), ", "),
			},
			&cli.StringFlag{
				Name:  "kernel-modules",
				Usage: "take modules from `DIR`, the /lib/modules/RELEASE of the kernel to boot",
			},
			&cli.StringSliceFlag{
				Name:      "add",
				KeepSpace: true,
				Usage:     "copy a file or directory to the machine's root, given as `SOURCE:/PATH`",
			},
			&cli.StringFlag{
				Name:        "init",
				Usage:       "use the static podinit `FILE`, which may be for another processor",
				DefaultText: "this one",
			},
			rootFlag(),
		}, imageFlags()...), flags...),
		Action: makeInitramfs,
	}
}

func makeInitramfs(c *cli.Context) error {
	out := c.String("out")
	switch {
	case c.NArg() == 0 || out == "":
		return usageError(c, errors.New("initramfs needs a manifest and --out FILE"), true)
	case out == "-" && c.App.Writer == os.Stdout && windowOf(os.Stdout) != nil:
		return errors.New("--out: stdout is a terminal; name a file")
	}
	// Only the store needs this, and a pod that names no stored image packs without it.
	_ = becomeOwner(c)
	earlier, _ := os.Stat(out)
	b := initramfs.New(earlier, func(err error) { _, _ = fmt.Fprintln(c.App.ErrWriter, "podinit: warning:", err) })
	if err := packMachine(c, b); err != nil {
		return err
	}
	pod, err := packManifests(c, b)
	if err != nil {
		return err
	}
	release, err := packImages(c, b, pod)
	defer release()
	if err != nil {
		return err
	}
	if out == "-" {
		return b.Write(c.App.Writer)
	}
	if err := replaceFile(out, b.Write); err != nil {
		return fmt.Errorf("write %s: %w", out, err)
	}
	return nil
}

func packMachine(c *cli.Context, b *initramfs.Builder) (faults error) {
	check := func(what string, err error) {
		if err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %w", what, err))
		}
	}
	for _, pair := range c.StringSlice("set") {
		key, value, _ := strings.Cut(pair, "=")
		check("--set "+pair, b.Set(key, value))
	}
	for _, pair := range c.StringSlice("add") {
		if source, target, found := strings.Cut(pair, ":/"); found && source != "" {
			check("--add "+pair, b.Add(source, "/"+target))
		} else {
			check("--add "+pair, errors.New("must be SOURCE:/PATH"))
		}
	}
	if err := b.AddInit(cmp.Or(c.String("init"), "/proc/self/exe")); err != nil {
		return errors.Join(faults, err)
	}
	check("--kernel-modules", b.AddModules(c.String("kernel-modules")))
	return faults
}

func packManifests(c *cli.Context, b *initramfs.Builder) (*manifest.Pod, error) {
	var faults error
	for _, flag := range manifestFlags() {
		name := flag.Names()[0]
		values := c.StringSlice(name)
		if _, isList := flag.(*cli.StringSliceFlag); !isList && c.IsSet(name) {
			values = []string{fmt.Sprint(c.Value(name))}
		}
		for _, value := range values {
			faults = errors.Join(faults, b.Set("run", "--"+name+"="+value))
		}
	}
	// The default too must count as given, as it will in the machine.
	faults = errors.Join(faults, c.Set("net", c.String("net")))
	opts, err := manifestOptions(c)
	if err = errors.Join(faults, err); err != nil {
		return nil, err
	}
	// Absolute host paths are the machine's; the rest are looked for as they are packed.
	opts.SkipFiles, opts.Workloads = true, true
	opts.Warn = func(warning manifest.Problem) { printWarnings(c, manifest.Problems{warning}) }
	sources := make([]manifest.Source, c.NArg())
	for i, name := range c.Args().Slice() {
		if sources[i], err = readSource(c, name); err != nil {
			return nil, err
		}
	}
	pod, warnings, err := loader.Load(sources, opts, nil)
	printWarnings(c, warnings)
	if err != nil {
		return nil, err
	}
	return pod, b.AddPod(sources, opts)
}

// packImages returns a function to call once the archive is written.
func packImages(c *cli.Context, b *initramfs.Builder, pod *manifest.Pod) (release func(), err error) {
	options, err := imageOptions(c, stateRoot(c))
	if err != nil {
		return func() {}, err
	}
	resolver := image.Resolver{Root: stateRoot(c), Options: options, Mappings: c.StringSlice("image"), RefuseUnused: true, Warn: func(string) {}, Fetch: fetchSession(c)}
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
		return release, interruption(c, err)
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
