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

// A kind of state has its own archives, a script that writes one, and a script that opens one and prints a transcript.
type kind struct{ archives, write, open, transcript string }

var kinds = []kind{
	{"state-*.tar.gz", "write.sh", "open.sh", "opened.txt"},
	{"application-*.tar.gz", "write-application.sh", "open-application.sh", "opened-application.txt"},
}

func (k kind) checkOpens(t *testing.T, archive string) {
	t.Helper()
	checkPrints(t, k.open, archive, "testdata/"+k.transcript)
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
	for _, k := range kinds {
		archives, _ := filepath.Glob(podtest.Project(t, "e2e/stored/testdata/"+k.archives))
		if len(archives) == 0 {
			t.Errorf("there is no %s", k.archives)
		}
		for _, archive := range archives {
			t.Run(filepath.Base(archive), func(t *testing.T) { k.checkOpens(t, archive) })
		}
	}
}

// This keeps the scripts that write ready for the next release.
func TestTodaysStateOpens(t *testing.T) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.write, func(t *testing.T) {
			archive := filepath.Join(t.TempDir(), "today.tar.gz")
			inSandbox(t, k.write, archive)
			k.checkOpens(t, archive)
		})
	}
}
