package commands

import (
	"os"

	"github.com/urfave/cli/v2"

	"podinit/image"
	"podinit/manifest"
)

func imageFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Name:      "image",
			KeepSpace: true,
			Usage: "use SOURCE for the image REF, given as `REF=SOURCE`; REF may be '*', " +
				"and SOURCE is a directory, / for the host's root, oci:DIR[:TAG], an archive or another reference",
		},
		configFlag(),
	}
}

// resolveImages gives every app its image. While any copy of a lease is open,
// its image cannot be removed.
func resolveImages(c *cli.Context, root string, pod *manifest.Pod) (leases []*os.File, err error) {
	options, err := imageOptions(c, root)
	if err != nil {
		return nil, err
	}
	session := fetchSession(c)
	resolver := image.Resolver{Root: root, Options: options, Mappings: c.StringSlice("image"), Warn: session.Warn, Fetch: session}
	leases, err = resolver.Resolve(pod)
	return leases, interruption(c, err)
}
