package commands

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"podinit/internal/rootless"
	"podinit/manifest"
)

// refuseTemporaryClaims refuses a claim under the state root that a user with no home
// gets by default, since the system empties those places. --root overrules it.
func refuseTemporaryClaims(c *cli.Context, pod *manifest.Pod) error {
	root := stateRoot(c)
	place, name := filepath.Split(root)
	temporary := name == "podinit-"+strconv.Itoa(rootless.UID()) &&
		slices.Contains([]string{"/var/tmp/", "/tmp/", "/dev/shm/"}, place)
	named := slices.ContainsFunc(c.Lineage(), func(level *cli.Context) bool {
		return level.Command != nil && level.IsSet("root")
	})
	if !temporary || named {
		return nil
	}
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			return fmt.Errorf("claim %s would be kept in %s, which the system may empty; "+
				"name a lasting directory with --root", claim.ClaimName, root)
		}
	}
	return nil
}
