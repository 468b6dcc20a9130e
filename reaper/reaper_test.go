package reaper_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"podinit/reaper"
)

// A process has one reaper, so the tests share it.
var theReaper = sync.OnceValues(reaper.New)

func spawn(t *testing.T, script string) *reaper.Process {
	t.Helper()
	r, err := theReaper()
	if err != nil {
		t.Fatal(err)
	}
	p, err := r.Spawn(func() (int, error) {
		return syscall.ForkExec("/bin/sh", []string{"sh", "-c", script},
			&syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{Setsid: true}})
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func TestEachStatusReachesItsOwner(t *testing.T) {
	var children []*reaper.Process
	for code := range 200 {
		children = append(children, spawn(t, fmt.Sprint("(exit 255) & exit ", code)))
	}
	for code, child := range children {
		if got := child.Wait(); got != (reaper.Status{Code: code}) {
			t.Errorf("child %d: %+v", code, got)
		}
	}
}

func TestSignalBecomesAShellsCode(t *testing.T) {
	child := spawn(t, "exec sleep 999")
	child.Signal(int(syscall.SIGKILL))
	if got := child.Wait(); got != (reaper.Status{Code: 137, Signal: 9}) {
		t.Errorf("got %+v", got)
	}
	// Its descriptor's number is free for the next child, which must not be hit.
	next := spawn(t, "sleep 0.1")
	child.Signal(int(syscall.SIGKILL))
	if got := next.Wait(); got.Code != 0 {
		t.Errorf("the next child ended with %+v", got)
	}
}

func TestOrphansAreReapedAndGroupsKilled(t *testing.T) {
	file := t.TempDir() + "/pid"
	child := spawn(t, "(sleep 999 & echo $! >"+file+"); exec sleep 999")
	var orphan int
	await(t, "the orphan", func() bool {
		text, _ := os.ReadFile(file)
		orphan, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return orphan != 0
	})
	child.KillGroup()
	// A zombie would still answer.
	await(t, "its end", func() bool { return errors.Is(syscall.Kill(orphan, 0), syscall.ESRCH) })
}

func TestAForkMayWaitForItsOwnHelpers(t *testing.T) {
	r, err := theReaper()
	if err != nil {
		t.Fatal(err)
	}
	done := errors.New("no child to adopt")
	_, err = r.Spawn(func() (int, error) {
		helper, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", "exit 7"}, nil)
		time.Sleep(100 * time.Millisecond)
		if status, waitErr := reaper.WaitFor(helper); err != nil || status.Code != 7 {
			t.Errorf("got %+v, %v", status, errors.Join(err, waitErr))
		}
		return 0, done
	})
	if !errors.Is(err, done) {
		t.Errorf("got %v", err)
	}
}
