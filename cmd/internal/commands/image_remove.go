package commands

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/image"
)

func imageRemoveCommand() *cli.Command {
	return &cli.Command{
		Name:      "rm",
		Aliases:   []string{"remove"},
		Usage:     "remove images that no pod or workload is using",
		ArgsUsage: "NAME... | ID...",
		Description: `An image goes with its last name. An id, or the start of one, removes it with
all its names.

Examples:
  podinit image rm redis:7
  podinit image rm 3f57d9401f8d`,
		Action: imageAction("a name or an id", removeImages),
	}
}

func imagePruneCommand() *cli.Command {
	return &cli.Command{
		Name:  "prune",
		Usage: "remove images with no name, and what a killed pull left",
		Description: `An image that a pod or a workload is using always stays.

Examples:
  podinit image prune
  podinit image prune --all -o json`,
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name:               "all",
				Aliases:            []string{"a"},
				Usage:              "remove named images too",
				DisableDefaultText: true,
			},
		},
		Action: imageAction("", func(c *cli.Context, s *imageSession) (imageRemoval, error) {
			removal, err := s.store.Prune(c.Bool("all"))
			return noRemoval().with(removal), err
		}),
	}
}

type imageRemoval image.Removal

// noRemoval has lists that JSON shows as empty, not null.
func noRemoval() imageRemoval { return imageRemoval{Names: []string{}, Images: []string{}} }

func (r imageRemoval) with(more image.Removal) imageRemoval {
	return imageRemoval{
		Names:  append(r.Names, more.Names...),
		Images: append(r.Images, more.Images...),
		Freed:  r.Freed + more.Freed,
	}
}

func (r imageRemoval) text(bool) string {
	var out strings.Builder
	for _, name := range r.Names {
		out.WriteString("untagged " + name + "\n")
	}
	for _, id := range r.Images {
		out.WriteString("removed " + image.ShortID(id) + "\n")
	}
	if r.Freed > 0 {
		out.WriteString("freed " + decimalBytes(r.Freed) + "\n")
	}
	return out.String()
}

func removeImages(c *cli.Context, s *imageSession) (all imageRemoval, faults error) {
	all = noRemoval()
	for _, target := range c.Args().Slice() {
		removal, err := s.store.Remove(target)
		all = all.with(removal)
		if err != nil {
			faults = errors.Join(faults, fmt.Errorf("image %s: %w", target, err))
		}
	}
	return all, faults
}
