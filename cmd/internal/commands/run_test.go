package commands

import (
	"os/exec"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestACommandIsNotRunOnTheHostInPlaceOfAnImage(t *testing.T) {
	run := exec.Command(podtest.Binary(t), "run", "--root", t.TempDir(), "--image", "*=busybox", "--", "true")
	out, _ := run.CombinedOutput()
	const want = "--image: a command after -- runs on podinit's own files"
	if code := run.ProcessState.ExitCode(); code != 125 || !strings.Contains(string(out), want) {
		t.Errorf("exit %d: %s", code, out)
	}
}
