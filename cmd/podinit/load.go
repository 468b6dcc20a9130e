package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"podinit/manifest"
)

// loadPod reads the command's one operand, and prints any warnings.
func loadPod(c *cli.Context, skipFiles bool) (*manifest.Pod, error) {
	if c.NArg() != 1 {
		return nil, fmt.Errorf("%s takes one manifest, or - for stdin, and got %d operands; see `%s --help`", c.Command.Name, c.NArg(), c.Command.HelpName)
	}
	opts, err := manifestOptions(c)
	if err != nil {
		return nil, err
	}
	opts.SkipFiles = skipFiles
	pod, warnings, err := loadFile(c, c.Args().First(), opts)
	printWarnings(c, warnings)
	if err == nil && c.Command.Name == "plan" {
		pod = pod.Redacted()
	}
	return pod, err
}

func printWarnings(c *cli.Context, warnings manifest.Problems) {
	for _, warning := range warnings {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "warning:", warning)
	}
}

func loadFile(c *cli.Context, name string, opts manifest.Options) (pod *manifest.Pod, warnings manifest.Problems, err error) {
	source, dir := c.App.Reader, "."
	opts.File = "stdin"
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, nil, unreadable(name, err)
		}
		defer func() { _ = file.Close() }()
		source, opts.File = file, name
		// A pipe, as from <(...), has no folder that paths could start at.
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			dir = filepath.Dir(name)
		}
	}
	if opts.Dir, err = filepath.Abs(dir); err != nil {
		return nil, nil, err
	}
	pod, warnings, err = manifest.Load(source, opts)
	return pod, warnings, unreadable(name, err)
}

func unreadable(name string, err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read the manifest %s: %w", name, fault.Err)
	}
	return err
}
