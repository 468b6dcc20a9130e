package stored

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"podinit/internal/podtest"
)

var rewrite = flag.Bool("rewrite", false, "write the transcripts in testdata anew")

func inSandbox(t *testing.T, script, operand string) string {
	t.Helper()
	podtest.Need(t, "iptables", "ip", "catatonit")
	sandbox := podtest.Project(t, "scripts/sandbox.sh")
	cmd := exec.Command(sandbox, "bash", podtest.Project(t, "e2e/stored/testdata/"+script), operand)
	cmd.Env = append(os.Environ(), "FILES="+podtest.Files(t), "LC_ALL=C",
		fmt.Sprintf("SANDBOX_TIMEOUT=%.0f", podtest.Timeout.Seconds()))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func checkOpens(t *testing.T, archive string) {
	t.Helper()
	checkPrints(t, "open.sh", archive, "testdata/opened.txt")
}

// checkPrints compares what a script prints with a transcript.
func checkPrints(t *testing.T, script, operand, transcript string) {
	t.Helper()
	got := inSandbox(t, script, operand)
	if *rewrite {
		if err := os.WriteFile(transcript, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(transcript); err != nil || got != string(want) {
		t.Errorf("it does not print %s (%v), but\n%s", transcript, err, got)
	}
}

func TestEachReleasesStateOpens(t *testing.T) {
	t.Parallel()
	archives, _ := filepath.Glob(podtest.Project(t, "e2e/stored/testdata/*.tar.gz"))
	if len(archives) == 0 {
		t.Fatal("there is no stored state")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { checkOpens(t, archive) })
	}
}

// This keeps write.sh ready for the next release.
func TestTodaysStateOpens(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(t.TempDir(), "today.tar.gz")
	inSandbox(t, "write.sh", archive)
	checkOpens(t, archive)
}
