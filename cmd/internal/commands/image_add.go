package commands

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/image"
	"podinit/image/fetch"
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

type addedImages []fetch.Added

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
	added, err := fetchSession(c).Pull(s.store, c.Args().Slice())
	return added, interruption(c, err)
}

func importImages(c *cli.Context, s *imageSession) (addedImages, error) {
	if c.IsSet("name") && (c.NArg() > 1 || c.String("name") == "") {
		return addedImages{}, errors.New("--name: takes one name, for one archive")
	}
	added, err := fetchSession(c).Import(s.store, c.Args().Slice(), c.String("name"), c.App.Reader)
	return added, interruption(c, err)
}
