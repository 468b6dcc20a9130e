package commands

import (
	"errors"
	"fmt"

	"podinit/manifest/schema"

	"github.com/urfave/cli/v2"
)

func schemaCommand() *cli.Command {
	return &cli.Command{
		Name:  "schema",
		Usage: "print a JSON Schema of the native manifest, for editors",
		Description: `The schema checks each value by itself; podinit validate checks the rest.

Example:
  podinit schema > podinit.schema.json`,
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return errors.New("schema takes no operands; to check a manifest, use `podinit validate`")
			}
			text, err := schema.Generate()
			if err == nil {
				_, err = fmt.Fprintf(c.App.Writer, "%s\n", text)
			}
			return err
		},
	}
}
