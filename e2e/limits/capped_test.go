package limits

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// The caps of docs/reference/limits.md. Time is the processor's, which a busy machine does not stretch.
const (
	capSeconds   = 10
	capMegabytes = 1536
)

// A trial is one command. Its input is the file "in".
type trial struct {
	command string
	input   func() string
	// want is a part of the refusal, or empty if the input is good.
	want string
}

func runTrials(t *testing.T, trials map[string]trial) {
	t.Parallel()
	for name, trial := range trials {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if trial.input != nil {
				if err := os.WriteFile(filepath.Join(dir, "in"), []byte(trial.input()), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			trial.run(t, dir)
		})
	}
}

// run has the kernel end a command that passes a cap.
func (trial trial) run(t *testing.T, dir string) {
	t.Helper()
	cmd := exec.Command(
		"sh",
		"-c",
		fmt.Sprintf("ulimit -t %d; ulimit -d %d; %s", capSeconds, capMegabytes<<10, trial.command),
	)
	cmd.Dir, cmd.Env = dir, append(
		os.Environ(),
		"PATH="+podtest.Files(t)+":"+os.Getenv("PATH"),
		"ROOTFS="+podtest.Rootfs(t),
	)
	out, err := cmd.CombinedOutput()
	state := cmd.ProcessState
	if state == nil {
		t.Fatal(err)
	}
	t.Logf(
		"%.2f s, %d MB",
		(state.UserTime() + state.SystemTime()).Seconds(),
		state.SysUsage().(*syscall.Rusage).Maxrss>>10,
	)
	refused := state.ExitCode() == 1 || state.ExitCode() >= 125 && state.ExitCode() <= 128
	if trial.want == "" && err != nil ||
		trial.want != "" && (!refused || !strings.Contains(string(out), trial.want) || len(out) > 256<<10) {
		t.Errorf("want %q, got %v and %d bytes:\n%.600s", trial.want, err, len(out), out)
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "state/pods/*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

// text joins its parts only when the trial's turn comes.
func text(parts ...func() string) func() string {
	return func() string {
		var out strings.Builder
		for _, part := range parts {
			out.WriteString(part())
		}
		return out.String()
	}
}

// times repeats a pattern, in which # counts from 1 and ^ from 0.
func times(count int, pattern string) func() string {
	return func() string {
		if !strings.ContainsAny(pattern, "#^") {
			return strings.Repeat(pattern, count)
		}
		var out strings.Builder
		for i := range count {
			out.WriteString(strings.ReplaceAll(strings.ReplaceAll(pattern, "#", fmt.Sprint(i+1)), "^", fmt.Sprint(i)))
		}
		return out.String()
	}
}

func once(pattern string) func() string { return func() string { return pattern } }

// around repeats a pattern where a document has "...".
func around(document string, count int, pattern string) func() string {
	before, after, _ := strings.Cut(document, "...")
	return text(once(before), times(count, pattern), once(after))
}
