// Package podtest drives the real podinit binary from tests.
package podtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// FilesVariable names a directory that `make test-files` has filled. Without
// it, the first test to need the files runs that target.
const FilesVariable = "PODINIT_TEST_FILES"

// No test may give a pod a way out through the machine's own network.
func init() { _ = os.Setenv("PODINIT_NETWORK", "private") }

var files = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv(FilesVariable); dir != "" {
		return dir, nil
	}
	root, err := projectRoot()
	if err != nil {
		return "", err
	}
	if out, err := exec.Command("flock", filepath.Join(root, "Makefile"), "make", "-s", "-C", root, "test-files").
		CombinedOutput(); err != nil {
		return "", fmt.Errorf("make test-files: %w\n%s", err, out)
	}
	return filepath.Join(root, ".cache", "test"), nil
})

func projectRoot() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
}

// Project returns the path of a file of the project.
func Project(t testing.TB, name string) string {
	t.Helper()
	root, err := projectRoot()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, name)
}

// Missing skips the test because the machine lacks something. In CI it fails.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Need is Missing unless each program is installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, program)
		}
	}
}

// Files returns the directory that holds podinit and the test rootfs.
func Files(t testing.TB) string {
	t.Helper()
	if os.Geteuid() != 0 && User() == "" {
		Missing(t, "root")
	}
	Need(t, "busybox")
	dir, err := files()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Binary returns the path of podinit.
func Binary(t testing.TB) string { return filepath.Join(Files(t), "podinit") }

// Rootfs returns a tree with busybox and testdata/payload in /bin. Tests share it.
func Rootfs(t testing.TB) string { return filepath.Join(Files(t), "rootfs") }
