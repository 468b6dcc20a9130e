package thread

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func isAlive(thread int) bool { return unix.Tgkill(unix.Getpid(), thread, 0) == nil }

func borrow(t *testing.T, restoreErr error) (thread int) {
	work := func() error {
		thread = unix.Gettid()
		return nil
	}
	if err := OnBorrowed(work, func() error { return restoreErr }); err != nil {
		t.Fatal(err)
	}
	return thread
}

// Its end would send an app the signal that it has asked for at its parent's death.
func TestAThreadThatWasBorrowedIsNeverThrownAway(t *testing.T) {
	var borrowed []int
	for range 100 {
		borrowed = append(borrowed, borrow(t, nil))
		_ = OnOwn(func() error { return nil })
	}
	for _, thread := range borrowed {
		if !isAlive(thread) {
			t.Fatalf("thread %d has ended", thread)
		}
	}
}

func TestAThreadThatCannotBeRestoredEnds(t *testing.T) {
	thread := borrow(t, errors.New("no way back"))
	for deadline := time.Now().Add(time.Minute); isAlive(thread); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it lives on")
		}
	}
}
