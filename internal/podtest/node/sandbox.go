// Package node gives a test a machine of its own, in scripts/sandbox.sh, with
// real podman, containerd and Kubernetes daemons on it.
package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// Sandboxed runs body in a new sandbox, by running the calling top-level test
// again there. All that body starts ends with it. tools are as for Fetch, and
// are put on the PATH; the sandbox has no way out to fetch them by.
func Sandboxed(t *testing.T, body func(t *testing.T), tools ...string) {
	t.Helper()
	if os.Getenv("IN_SANDBOX") != "" {
		body(t)
		return
	}
	podtest.Need(t, "unshare", "ip", "catatonit")
	env := append(os.Environ(), podtest.FilesVariable+"="+podtest.Files(t))
	path := os.Getenv("PATH")
	for _, tool := range tools {
		path = Fetch(t, tool) + ":" + path
	}
	if deadline, limited := t.Deadline(); limited {
		env = append(env, "SANDBOX_TIMEOUT="+strconv.Itoa(int(time.Until(deadline).Seconds())))
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(podtest.Project(t, "scripts/sandbox.sh"), append([]string{self}, flagsForOnly(t)...)...)
	cmd.Env = append(env, "PATH="+path)
	out, err := cmd.CombinedOutput()
	switch {
	case err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("in the sandbox: %v\n%s", err, withoutProgress(out))
	}
	t.Logf("in the sandbox:\n%s", withoutProgress(out))
}

// flagsForOnly narrows this program's command line to t, and keeps its choice of subtests.
func flagsForOnly(t *testing.T) []string {
	flags, subtests := []string{"-test.v"}, ""
	for _, arg := range os.Args[1:] {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "-test.run":
			if _, rest, found := strings.Cut(value, "/"); found {
				subtests = "/" + rest
			}
		case "-test.skip", "-test.short", "-test.parallel":
			flags = append(flags, arg)
		}
	}
	return append(flags, "-test.run=^"+t.Name()+"$"+subtests)
}

func withoutProgress(out []byte) []byte {
	return regexp.MustCompile(`(?m)^=== (RUN|PAUSE|CONT|NAME) .*\n`).ReplaceAll(out, nil)
}

// Fetch returns the directory of a tool's programs: see scripts/fetch.sh.
func Fetch(t *testing.T, tool string) string {
	t.Helper()
	r := Run(t, podtest.Project(t, "scripts/fetch.sh"), tool)
	if r.Code != 0 {
		podtest.Missing(t, tool+", which could not be fetched:\n"+r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

// Scratch returns a path in the sandbox's own directory.
func Scratch(t *testing.T, name string) string {
	t.Helper()
	if os.Getenv("IN_SANDBOX") == "" {
		t.Fatal("this belongs inside node.Sandboxed")
	}
	return filepath.Join(os.Getenv("W"), name)
}

// Result is how a command ended.
type Result struct {
	t              *testing.T
	command        string
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end, whatever its exit code.
func Run(t *testing.T, argv ...string) Result {
	t.Helper()
	return RunWith(t, func(*exec.Cmd) {}, argv...)
}

// RunWith is Run for a command that needs adjusting first.
func RunWith(t *testing.T, adjust func(*exec.Cmd), argv ...string) Result {
	t.Helper()
	// Fetching and whole suites take longer than any one wait.
	ctx, cancel := context.WithTimeout(context.Background(), 5*podtest.Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if os.Getenv("IN_SANDBOX") != "" {
		// conmon marks an OOM kill with a file in its working directory.
		cmd.Dir = Scratch(t, "")
	}
	adjust(cmd)
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%q: %v\n%s%s", argv, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return Result{t, fmt.Sprintf("%q", argv), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (r Result) String() string {
	return fmt.Sprintf("%s: exit %d\n--- stdout\n%s--- stderr\n%s", r.command, r.Code, r.Stdout, r.Stderr)
}

// Exits checks the exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit %d from %s", code, r)
	}
	return r
}

// Prints checks all of stdout.
func (r Result) Prints(want string) Result {
	r.t.Helper()
	if r.Stdout != want {
		r.t.Fatalf("want stdout %q from %s", want, r)
	}
	return r
}

// Says checks that each part is in stdout or stderr.
func (r Result) Says(parts ...string) Result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.Stdout, part) && !strings.Contains(r.Stderr, part) {
			r.t.Fatalf("want %q from %s", part, r)
		}
	}
	return r
}

// Await waits until happened is true.
func Await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(podtest.Timeout); !happened(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
