package main

import (
	"fmt"
	"runtime"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/urfave/cli/v2"
)

// version is set by the linker.
var version = "devel"

type versions struct {
	Version     string `json:"version"`
	Go          string `json:"go"`
	RuntimeSpec string `json:"runtimeSpec"`
}

func currentVersion() versions {
	return versions{Version: version, Go: runtime.Version(), RuntimeSpec: specs.Version}
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "print podinit's version",
		Flags: []cli.Flag{outputFlag()},
		Action: func(c *cli.Context) error {
			asJSON, err := wantsJSON(c)
			if err != nil {
				return err
			}
			v := currentVersion()
			if asJSON {
				return writeIndented(c.App.Writer, v)
			}
			_, err = fmt.Fprintf(c.App.Writer, "podinit %s (%s, OCI runtime-spec %s)\n", v.Version, v.Go, v.RuntimeSpec)
			return err
		},
	}
}
