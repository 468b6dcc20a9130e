package procstat

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runc/libcontainer/system"
	"golang.org/x/sys/unix"
)

// Stored containers hold libcontainer's figure, so ours must be the same.
func TestStartTimeFromBirthToReaping(t *testing.T) {
	program := filepath.Join(t.TempDir(), "a) Z 1 (b")
	if err := os.Symlink("/bin/sleep", program); err != nil {
		t.Fatal(err)
	}
	cmd := &exec.Cmd{Path: program, Args: []string{"sleep", "60"}}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := cmd.Process.Pid
	reference, err := system.Stat(pid)
	if err != nil {
		t.Error(err)
	}
	expect := func(wantEnded bool) {
		t.Helper()
		stat, err := Read(pid)
		if err != nil || stat.StartTime != reference.StartTime || stat.Ended != wantEnded ||
			stat.Parent != os.Getpid() {
			t.Errorf("got %+v, %v; want start time %d, ended %t", stat, err, reference.StartTime, wantEnded)
		}
	}
	expect(false)
	_ = cmd.Process.Kill()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	expect(true)
	_ = cmd.Wait()
	if stat, err := Read(pid); err == nil {
		t.Errorf("once reaped: got %+v", stat)
	}
}
