package reaper_test

import (
	"io"
	"os"
	"syscall"
	"testing"

	"podinit/reaper"
)

// leaveCat starts a leader that exits at once, and leaves a cat in its group.
// It returns what the cat makes of a word that is sent after meanwhile.
func leaveCat(t *testing.T, adopt func(*reaper.Reaper, func() (int, error)) (*reaper.Process, error),
	meanwhile func(*reaper.Process)) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	r, err := theReaper()
	must(err)
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err)
	ours, theirs := os.NewFile(uintptr(ends[0]), "cat"), uintptr(ends[1])
	defer func() { _ = ours.Close() }()
	leader, err := adopt(r, func() (int, error) {
		return syscall.ForkExec("/bin/sh", []string{"sh", "-c", "cat <&1 &"},
			&syscall.ProcAttr{
				Env: os.Environ(), Files: []uintptr{theirs, theirs}, Sys: &syscall.SysProcAttr{Setsid: true},
			})
	})
	must(err)
	must(syscall.Close(ends[1]))
	leader.Wait()
	meanwhile(leader)
	_, _ = ours.WriteString("alive")
	_ = syscall.Shutdown(ends[0], syscall.SHUT_WR)
	answer, _ := io.ReadAll(ours)
	return string(answer)
}

func TestGroupIsSweptBeforeItsLeaderIsReaped(t *testing.T) {
	if answer := leaveCat(t, (*reaper.Reaper).SpawnSweeping, func(*reaper.Process) {}); answer != "" {
		t.Error("the group outlived its leader")
	}
}

// By then the id could be a stranger's.
func TestGroupIsNotKilledByTheIDOfAReapedLeader(t *testing.T) {
	if answer := leaveCat(t, (*reaper.Reaper).Spawn, (*reaper.Process).KillTree); answer != "alive" {
		t.Error("the group was killed")
	}
}
