package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestStampedCommit(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "abc"}
	for want, settings := range map[string][]debug.BuildSetting{
		"":          {{Key: "vcs.modified", Value: "true"}},
		"abc":       {revision, {Key: "vcs.modified", Value: "false"}},
		"abc-dirty": {revision, {Key: "vcs.modified", Value: "true"}},
	} {
		if got := stampedCommit(settings); got != want {
			t.Errorf("%v gives %q, want %q", settings, got, want)
		}
	}
}

func TestVersionFollowsTags(t *testing.T) {
	podtest.Need(t, "git")
	dir := t.TempDir()
	run := func(script string) string {
		t.Helper()
		cmd := exec.Command("sh", "-ec", script, "sh", podtest.Project(t, "scripts/version.sh"))
		cmd.Dir = dir
		cmd.Env = []string{
			"PATH=" + os.Getenv("PATH"), "TZ=JST-9", "GIT_CONFIG_NOSYSTEM=1",
			"HOME=" + filepath.Join(dir, "absent"), "EMAIL=test@example.com",
			"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_DATE=2001-02-03T04:05:06Z",
		}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	const commit = "git commit -q --allow-empty -m x"
	for _, step := range [][2]string{
		{`install -D "$1" scripts/version.sh`, ""},
		{"git init -q; git add .; " + commit, "0.0.0+git20010203040506"},
		{"git tag v1.2.3-rc1", "1.2.3-rc1"},
		{commit + "; git tag v1.2.3", "1.2.3"},
		{commit + "; git tag other", "1.2.3+git20010203040506"},
	} {
		if got := run(step[0] + "; scripts/version.sh version"); got != step[1] {
			t.Errorf("after %s the version is %q, want %q", step[0], got, step[1])
		}
	}
	if got, want := run("touch new; scripts/version.sh commit"), run("git rev-parse HEAD")+"-dirty"; got != want {
		t.Errorf("the commit is %q, want %q", got, want)
	}
}
