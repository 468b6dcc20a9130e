package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

const (
	busybox = "localhost/busybox:1"
	// guide is the page whose configuration the tests use.
	guide = "docs/guides/container-engines.md"
	// installed is where the guide has the runtime.
	installed = "/usr/bin/podinit-oci"
)

func runtimePath(t *testing.T) string {
	t.Helper()
	other := os.Getenv("PODINIT_TEST_RUNTIME")
	if other == "" {
		return filepath.Join(podtest.Files(t), "podinit-oci")
	}
	path, err := exec.LookPath(other)
	must(t, err)
	return path
}

// needPodinit is for what no other runtime does.
func needPodinit(t *testing.T) {
	t.Helper()
	if other := os.Getenv("PODINIT_TEST_RUNTIME"); other != "" {
		podtest.Missing(t, "podinit-oci in place of "+other)
	}
}

// snippet returns the guide's code block that starts with "# " and title.
func snippet(t *testing.T, title string) string {
	t.Helper()
	_, rest, found := strings.Cut(read(t, podtest.Project(t, guide)), "\n# "+title+"\n")
	if !found {
		t.Fatalf("%s has no block %q", guide, title)
	}
	block, _, _ := strings.Cut(rest, "```")
	return strings.NewReplacer(installed, runtimePath(t), "busybox:1.37", busybox).Replace(block)
}

// containerdConfig has the guide's handler "podinit", and makes it the default.
func containerdConfig(t *testing.T) string {
	return snippet(t, "/etc/containerd/config.toml") + snippet(t,
		"/etc/containerd/config.toml, to use it for every Pod")
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// write makes a file in the sandbox's directory, and returns its path.
func write(t *testing.T, name, text string) string {
	t.Helper()
	path := node.Scratch(t, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runAll(t *testing.T, cases map[string]func(*testing.T)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// expectFastEngine reads the runtime's debug log of one or more containers.
func expectFastEngine(t *testing.T, log string) {
	t.Helper()
	if text := read(t, log); !strings.Contains(text, "fast") || strings.Contains(text, "libcontainer") {
		t.Errorf("a default bundle should take the fast engine:\n%s", text)
	}
}

// debugging returns a runtime that also writes its debug log where containerd tells it to.
func debugging(t *testing.T) string {
	t.Helper()
	path := write(t, "debugging-runtime", "#!/bin/sh\nexec "+runtimePath(t)+` --debug "$@"`)
	must(t, os.Chmod(path, 0o755))
	return path
}

// taskLogs is where containerd has the runtime log, in a folder for each container.
const taskLogs = "/run/containerd/io.containerd.runtime.v2.task/k8s.io/"

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func countLines(text, want string) (count int) {
	for line := range strings.Lines(text) {
		if line == want+"\n" {
			count++
		}
	}
	return count
}
