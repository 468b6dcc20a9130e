//go:build conformance

package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// TestValidation runs the OCI runtime-tools validation suite, of which no
// runtime passes all. Each program that may fail needs its cause in the docs.
func TestValidation(t *testing.T) {
	const total, atLeast = 58, 38
	node.Sandboxed(t, func(t *testing.T) {
		checker, err := exec.LookPath("runtimetest")
		must(t, err)
		suite := filepath.Dir(checker)
		programs, err := os.ReadDir(filepath.Join(suite, "t"))
		must(t, err)
		if len(programs) != total {
			t.Fatalf("the suite has %d programs, want %d", len(programs), total)
		}
		required := strings.Fields(read(t, "testdata/validation-required.txt"))
		causes := read(t, podtest.Project(t, "docs/internals/conformance.md"))
		ran, passed := 0, 0
		for _, program := range programs {
			t.Run(program.Name(), func(t *testing.T) {
				ran++
				r := node.RunWith(t, func(cmd *exec.Cmd) {
					cmd.Dir, cmd.Env = suite, append(os.Environ(), "RUNTIME="+runtimePath(t))
				}, "timeout", "--signal=KILL", "120", "t/"+program.Name())
				switch {
				case passes(r):
					passed++
				case slices.Contains(required, program.Name()):
					t.Errorf("a required program fails: %s", failures(r))
				case !strings.Contains(causes, "`"+program.Name()+"`"):
					t.Errorf("fails, and docs/internals/conformance.md does not say why: %s", failures(r))
				default:
					t.Logf("fails for a known cause: %s", failures(r))
				}
			})
		}
		t.Logf("%d of %d programs pass", passed, ran)
		if ran == total && passed < atLeast {
			t.Errorf("at least %d must pass", atLeast)
		}
	}, "runtime-tools")
}

// passes reads the TAP, because programs exit 0 whatever their checks found.
// Those that test a hook or a refusal print no check at all when it succeeds.
func passes(r node.Result) bool {
	good, skipped := 0, 0
	for line := range strings.Lines(r.Stdout) {
		switch {
		case strings.HasPrefix(line, "not ok"):
			return false
		case strings.HasPrefix(line, "ok") && strings.Contains(line, "# SKIP"):
			skipped++
		case strings.HasPrefix(line, "ok"):
			good++
		}
	}
	return r.Code == 0 && (good > 0 || (skipped == 0 && !strings.Contains(r.Stdout+r.Stderr, `"error"`)))
}

// failures is a result without its passing checks.
func failures(r node.Result) string {
	const most = 1500
	// Some programs quote the TAP of the checker that ran in the container.
	tap := strings.ReplaceAll(r.Stdout, `\n`, "\n")
	r.Stdout = regexp.MustCompile(`(?m)^ok .*\n(  .*\n|#.*\n)*`).ReplaceAllString(tap, "")
	r.Stdout = r.Stdout[:min(len(r.Stdout), most)] + "\n"
	return r.String()
}
