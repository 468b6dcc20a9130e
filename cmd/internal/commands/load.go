package commands

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/workloads"
)

// loadPod reads the pod that the command's operands hold, and prints any warnings.
// Of a workload it gives a sample.
func loadPod(c *cli.Context, skipFiles bool) (*manifest.Pod, error) {
	sources, err := readSources(c)
	if err != nil {
		return nil, err
	}
	pod, err := loadSources(c, sources, skipFiles, func(warnings manifest.Problems) { printWarnings(c, warnings) })
	if err != nil || c.Command.Name != "run" {
		return pod, err
	}
	if isEntrypoint() {
		pod.UnderEngine(engineTimeout(inKubernetes()))
	}
	return pod, checkClaimsLast(c, pod)
}

// readSources reads the command's operands once, since one may be a pipe.
func readSources(c *cli.Context) ([]manifest.Source, error) {
	const key = "manifests"
	read, known := c.App.Metadata[key].(func() ([]manifest.Source, error))
	if !known {
		read = sync.OnceValues(func() ([]manifest.Source, error) { return readOperands(c) })
		c.App.Metadata[key] = read
	}
	return read()
}

func readOperands(c *cli.Context) (sources []manifest.Source, err error) {
	if c.NArg() == 0 {
		return nil, fmt.Errorf(
			"%s needs a manifest, or - for stdin; see `%s --help`",
			c.Command.Name,
			c.Command.HelpName,
		)
	}
	sources = make([]manifest.Source, c.NArg())
	for i, name := range c.Args().Slice() {
		sources[i], err = readSource(c, name)
		if i == 0 && errors.Is(err, fs.ErrNotExist) && c.Command.Name == "run" && looksLikeImage(name) {
			return nil, fmt.Errorf(
				"%w; an image goes in a manifest, as in `echo 'apps: [{name: main, image: %q}]' | podinit run -`",
				err,
				name,
			)
		} else if err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// looksLikeImage tells the operand of a `docker run` from a mistyped file.
func looksLikeImage(name string) bool {
	return name != "" && !image.LooksLikePath(name) && (strings.Contains(name, ":") || filepath.Ext(name) == "")
}

func loadSources(
	c *cli.Context,
	sources []manifest.Source,
	skipFiles bool,
	warn func(manifest.Problems),
) (*manifest.Pod, error) {
	opts, err := manifestOptions(c)
	if err != nil {
		return nil, err
	}
	opts.SkipFiles, opts.Workloads = skipFiles, true
	opts.Warn = func(warning manifest.Problem) { warn(manifest.Problems{warning}) }
	pod, warnings, err := loader.Load(sources, opts, workloads.Read)
	warn(warnings)
	return pod, err
}

func printWarnings(c *cli.Context, warnings manifest.Problems) {
	for _, warning := range warnings {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "warning:", warning)
	}
}

// readSource reads a file, the config.json of a bundle's directory, or for "-" stdin.
func readSource(c *cli.Context, name string) (source manifest.Source, err error) {
	reader, dir := c.App.Reader, "."
	source.File = "stdin"
	if name != "-" {
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			config := filepath.Join(name, "config.json")
			if _, err := os.Stat(config); errors.Is(err, fs.ErrNotExist) {
				return source, fmt.Errorf(
					"%s is a directory, and has no config.json as an OCI bundle would; name the manifests in it",
					name,
				)
			}
			name = config
		}
		file, err := os.Open(name)
		if err != nil {
			return source, unreadable(name, err)
		}
		defer func() { _ = file.Close() }()
		reader, source.File = file, name
		// A pipe, as from <(...), has no folder that paths could start at.
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			dir = filepath.Dir(name)
		}
	}
	if source.Dir, err = filepath.Abs(dir); err != nil {
		return source, err
	}
	source.Text, err = manifest.Read(reader)
	return source, unreadable(name, err)
}

func unreadable(name string, err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read the manifest %s: %w", name, fault.Err)
	}
	return err
}

// thisMachine leaves at zero what the kernel will not tell.
func thisMachine() manifest.Machine {
	machine := manifest.Machine{CPUs: int64(runtime.NumCPU())}
	machine.Name, _ = os.Hostname()
	var memory unix.Sysinfo_t
	if unix.Sysinfo(&memory) == nil {
		machine.MemoryBytes = int64(memory.Totalram) * int64(memory.Unit)
	}
	var disk unix.Statfs_t
	if unix.Statfs("/", &disk) == nil {
		machine.StorageBytes = int64(disk.Blocks) * disk.Bsize
	}
	return machine
}
