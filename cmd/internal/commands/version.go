package commands

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/urfave/cli/v2"
)

// The Makefile has the linker set these.
var version, commit string

type versions struct {
	Version     string `json:"version"`
	Commit      string `json:"commit"`
	Platform    string `json:"platform"`
	Go          string `json:"go"`
	RuntimeSpec string `json:"runtimeSpec"`
}

func currentVersion() versions {
	v := versions{
		Version:     version,
		Commit:      commit,
		Platform:    runtime.GOOS + "/" + runtime.GOARCH,
		Go:          runtime.Version(),
		RuntimeSpec: specs.Version,
	}
	if v.Commit == "" {
		if info, found := debug.ReadBuildInfo(); found {
			v.Commit = stampedCommit(info.Settings)
		}
	}
	v.Version, v.Commit = cmp.Or(v.Version, "devel"), cmp.Or(v.Commit, "unknown")
	return v
}

// stampedCommit is what a plain `go install` records in a checkout.
func stampedCommit(settings []debug.BuildSetting) string {
	var revision, suffix string
	for _, setting := range settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			suffix = "-dirty"
		}
	}
	if revision == "" {
		return ""
	}
	return revision + suffix
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "print podinit's version and commit",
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
			_, err = fmt.Fprintf(
				c.App.Writer,
				"podinit %s (commit %s, %s, %s, OCI runtime-spec %s)\n",
				v.Version,
				v.Commit,
				v.Platform,
				v.Go,
				v.RuntimeSpec,
			)
			return err
		},
	}
}
