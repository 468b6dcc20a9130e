// Package thread runs work that has a need of which thread it is on.
package thread

import (
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"podinit/internal/stack"
)

// parents holds the ids of threads that OnBorrowed has given back. They may have children, to whom the end of
// such a thread would count as their parent's death (PR_SET_PDEATHSIG).
var parents struct {
	sync.Mutex
	ids []int
}

// mustStay reports whether the calling thread is one that never exits.
func mustStay() bool {
	parents.Lock()
	defer parents.Unlock()
	id := unix.Gettid()
	return id == unix.Getpid() || slices.Contains(parents.ids, id)
}

func noteParent(id int) {
	parents.Lock()
	defer parents.Unlock()
	if !slices.Contains(parents.ids, id) {
		parents.ids = append(parents.ids, id)
	}
}

// OnOwn calls work on a thread that then exits, so work may change it.
func OnOwn(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if !mustStay() {
			done <- work()
			return
		}
		// While this thread is held, the next try gets another.
		defer runtime.UnlockOSThread()
		done <- OnOwn(work)
	}()
	return <-done
}

// OnBorrowed is OnOwn for work whose changes restore undoes. The thread exits only if that fails, which
// mostly saves the making of another.
func OnBorrowed(work, restore func() error) error {
	done := make(chan error, 1)
	go func() {
		stack.Grow()
		runtime.LockOSThread()
		id := unix.Gettid()
		if id == unix.Getpid() {
			defer runtime.UnlockOSThread()
			done <- OnBorrowed(work, restore)
			return
		}
		err := work()
		if restore() == nil {
			noteParent(id)
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// OffMain calls work on any thread but the main one, which must not fork after spawn.MarkDontFork.
func OffMain(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Gettid() != unix.Getpid() {
		work()
		return
	}
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

// InBackground starts work now, for whoever awaits it.
func InBackground[T any](work func() (T, error)) (await func() (T, error)) {
	await = sync.OnceValues(work)
	go func() { _, _ = await() }()
	return await
}
