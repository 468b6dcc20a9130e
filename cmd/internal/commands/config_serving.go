package commands

import (
	"github.com/urfave/cli/v2"

	"podinit/controller"
	"podinit/manifest"
)

func readKindSettings(c *cli.Context, w *manifest.Workload, into *controller.KindSettings) error {
	if w.Knative == nil {
		return nil
	}
	config, err := loadConfig(c)
	*into = controller.KindSettings(config.Serving)
	return err
}
