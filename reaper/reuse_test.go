package reaper

import (
	"io"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

// Each handle is of a process that has gone, and names a pid that a newcomer now has.
func TestNoSignalReachesTheNextOwnerOfAPid(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	gone, newcomer := exec.Command("sleep", "999"), exec.Command("cat")
	input, err := newcomer.StdinPipe()
	must(err)
	output, err := newcomer.StdoutPipe()
	must(err)
	must(gone.Start())
	must(newcomer.Start())
	defer func() { _ = newcomer.Wait() }()
	pidfd, err := unix.PidfdOpen(gone.Process.Pid, 0)
	must(err)
	defer func() { _ = unix.Close(pidfd) }()
	_, _ = gone.Process.Kill(), gone.Wait()
	pid := newcomer.Process.Pid
	earlier, _ := Find(pid)
	earlier.StartTime--

	(&Process{pid: pid, pidfd: pidfd}).Signal(int(unix.SIGKILL))
	(&Process{pid: pid, pidfd: -1, ended: true}).Signal(int(unix.SIGKILL))
	earlier.Signal(unix.SIGKILL)

	_, _ = io.WriteString(input, "alive")
	_ = input.Close()
	if answer, _ := io.ReadAll(output); string(answer) != "alive" {
		t.Error("the newcomer was killed")
	}
}
