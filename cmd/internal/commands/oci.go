package commands

import (
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"podinit/oci/verbs"
)

// asRuntime comes ahead of the cli's set-up, since a container's life takes three starts of podinit.
func asRuntime() (code int, taken bool) {
	if code, taken := asSupervisor(); taken {
		return code, true
	}
	switch {
	case filepath.Base(os.Args[0]) == "podinit-oci":
		return runVerb(os.Args[1:]), true
	case len(os.Args) > 1 && os.Args[1] == "oci":
		return runVerb(os.Args[2:]), true
	default:
		return 0, false
	}
}

var runcLibrary verbs.Library

func runVerb(args []string) int { return verbs.Main(args, version, standIn, runcLibrary) }

func runtimeCommands() []*cli.Command {
	return []*cli.Command{{
		Name:            "oci",
		Usage:           "act as an OCI runtime, with runc's command line; the same as podinit-oci",
		ArgsUsage:       "VERB",
		SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			args := c.Args().Slice()
			if c.IsSet("root") {
				args = append([]string{"--root", c.String("root")}, args...)
			}
			return exitCode(runVerb(args))
		},
	}}
}
