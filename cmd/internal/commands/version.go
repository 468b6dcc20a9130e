package commands

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/cmd/internal/cmdline"
)

func (s *Session) versionCommand() cmdline.Command {
	return cmdline.Command{Name: "version", Summary: "print podinit's version and commit", Define: s.defineVersion}
}

func (s *Session) defineVersion(f *cmdline.Flags) cmdline.Action {
	s.declareOutput(f)
	return func(*cmdline.Call) error {
		v := s.program.versions()
		return s.Write(v, fmt.Sprintf("podinit %s (commit %s, %s, %s, OCI runtime-spec %s)\n",
			v.Version, v.Commit, v.Platform, v.Go, v.RuntimeSpec))
	}
}

// versions is what `version -o json` prints.
type versions struct {
	Version     string `json:"version"`
	Commit      string `json:"commit"`
	Platform    string `json:"platform"`
	Go          string `json:"go"`
	RuntimeSpec string `json:"runtimeSpec"`
}

func (p *Program) versions() versions {
	commit := p.Commit
	if commit == "" {
		if info, found := debug.ReadBuildInfo(); found {
			commit = stampedCommit(info.Settings)
		}
	}
	return versions{
		Version:     cmp.Or(p.Version, "devel"),
		Commit:      cmp.Or(commit, "unknown"),
		Platform:    runtime.GOOS + "/" + runtime.GOARCH,
		Go:          runtime.Version(),
		RuntimeSpec: specs.Version,
	}
}

// stampedCommit returns the commit that a plain `go install` records in a checkout, or "".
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
