// Package install runs the quicker half of `make check-dist`.
package install

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestWaysToInstall(t *testing.T) {
	podtest.Files(t)
	podtest.Need(
		t,
		"git",
		"file",
		"mandoc",
		"script",
		"zsh",
		"fish",
		"dnsmasq",
		"podman",
		"runc",
		"skopeo",
		"catatonit",
	)
	if _, err := os.Stat(podtest.Project(t, ".git")); err != nil {
		podtest.Missing(t, "a git checkout")
	}
	checks := []string{"install", "go-install", "image"}
	cmd := exec.Command(podtest.Project(t, "packaging/check.sh"), checks...)
	cmd.Env = append(os.Environ(), "ARCHES="+runtime.GOARCH)
	out, err := cmd.CombinedOutput()
	t.Logf("\n%s", out)
	if err != nil || strings.Count("\n"+string(out), "\nok ") != len(checks) {
		t.Fatal("a check failed: ", err)
	}
}
