package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"podinit/image"
)

func imagePullCommand() *cli.Command {
	return &cli.Command{
		Name:      "pull",
		Usage:     "download images from their registries",
		ArgsUsage: "REFERENCE...",
		Description: `Logins are Docker's. Mirrors and plain HTTP are set in the operator's file.

Examples:
  podinit image pull redis:7 nginx
  podinit image pull -o json registry.example/team/app:1.4`,
		Flags:  []cli.Flag{quietFlag("show no progress, and print only ids")},
		Action: imageAction("a reference, such as redis:7", pullImages),
	}
}

func imageImportCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Aliases:   []string{"load"},
		Usage:     "store the images of OCI layouts, docker archives and ACI files",
		ArgsUsage: "FILE... | DIR... | oci:DIR[:TAG] | -",
		Description: `An archive may be compressed with gzip, zstd, bzip2 or xz.

Examples:
  podinit image import app.tar.gz
  docker save myapp:1 | podinit image import -
  podinit image import oci:./layout:v2 --name myapp:2
  podinit image import base.aci worker.aci`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "call the image `NAME`, not what its archive does"},
			quietFlag("show no progress, and print only ids"),
		},
		Action: imageAction("an archive, a directory, or - for stdin", importImages),
	}
}

type addedImages []image.Added

func (added addedImages) text(quiet bool) string {
	var out strings.Builder
	for _, a := range added {
		if quiet {
			out.WriteString(a.ID + "\n")
		} else {
			out.WriteString(strings.TrimSpace(image.ShortID(a.ID)+" "+strings.Join(a.Names, " ")) + "\n")
		}
	}
	return out.String()
}

func pullImages(c *cli.Context, s *imageSession) (addedImages, error) {
	references := c.Args().Slice()
	added, faults := make(addedImages, len(references)), make([]error, len(references))
	err := s.interruptibly(func(ctx context.Context) error {
		var pulls sync.WaitGroup
		for i, reference := range references {
			pulls.Go(func() {
				held, err := s.pull(ctx, reference)
				faults[i] = err
				if err == nil {
					added[i] = image.Added{ID: held.Image.ID, Names: []string{held.Image.Name}}
					_ = held.Lease.Close()
				}
			})
		}
		pulls.Wait()
		return errors.Join(faults...)
	})
	return slices.DeleteFunc(added, func(a image.Added) bool { return a.ID == "" }), err
}

func (s *imageSession) pull(ctx context.Context, reference string) (*image.Held, error) {
	s.screen.note("podinit: pulling " + reference)
	held, err := s.store.Pull(ctx, reference)
	if err != nil {
		return nil, fmt.Errorf("pull %s: %w", reference, err)
	}
	return held, nil
}

func importImages(c *cli.Context, s *imageSession) (addedImages, error) {
	added := addedImages{}
	if c.IsSet("name") && (c.NArg() > 1 || c.String("name") == "") {
		return added, errors.New("--name: takes one name, for one archive")
	}
	err := s.interruptibly(func(ctx context.Context) error {
		var faults []error
		// An ACI may stand before one that it depends on.
		for pending := c.Args().Slice(); len(pending) > 0; {
			var early []string
			var unmet []error
			for _, operand := range pending {
				images, err := s.importOne(ctx, c, operand)
				added = append(added, images...)
				if errors.Is(err, image.ErrMissingDependency) && operand != "-" {
					early, unmet = append(early, operand), append(unmet, err)
				} else {
					faults = append(faults, err)
				}
			}
			if len(early) == len(pending) {
				return errors.Join(append(faults, unmet...)...)
			}
			pending = early
		}
		return errors.Join(faults...)
	})
	return added, err
}

func (s *imageSession) importOne(ctx context.Context, c *cli.Context, operand string) ([]image.Added, error) {
	from, _ := image.ParseSource(operand)
	if from.Path == "-" {
		operand, from.Path, from.Stream = "stdin", "", c.App.Reader
		if isTerminalInput(c.App.Reader) {
			return nil, errors.New("import stdin: it is a terminal; pipe an archive in, or name a file")
		}
	}
	added, err := s.store.Import(ctx, from, c.String("name"))
	if err != nil {
		err = fmt.Errorf("import %s: %w", operand, err)
	}
	return added, err
}

func isTerminalInput(input io.Reader) bool {
	file, isFile := input.(*os.File)
	return isFile && windowOf(file) != nil
}
