package commands

import (
	"io"

	"github.com/urfave/cli/v2"

	"podinit/cmd/internal/plan"
)

func planCommand() *cli.Command {
	return &cli.Command{
		Name:      "plan",
		Usage:     "draw a pod's tree, its start and stop order and its effective settings",
		ArgsUsage: "FILE... | BUNDLE | -",
		Description: `Nothing is started, no image is read, and the paths in the manifest need not exist.
Fields that mean nothing on one machine are listed. With -o json the output is a
native manifest of the same pod, with every default filled in and secrets hidden.

Examples:
  podinit plan pod.yaml configmap.yaml
  podinit plan pod.yaml --grace 5 -o json > effective.json`,
		Flags:  append([]cli.Flag{outputFlag(), configFlag()}, manifestFlags()...),
		Action: planPod,
	}
}

func planPod(c *cli.Context) error {
	asJSON, err := wantsJSON(c)
	if err != nil {
		return err
	}
	pod, err := loadPod(c, true)
	if err != nil {
		return err
	}
	config, err := loadConfig(c)
	if err == nil {
		err = config.Admit(pod)
	}
	if err != nil {
		return err
	}
	pod = pod.Redacted()
	if asJSON {
		return writeIndented(c.App.Writer, pod)
	}
	_, err = io.WriteString(c.App.Writer, plan.Describe(pod))
	return err
}
