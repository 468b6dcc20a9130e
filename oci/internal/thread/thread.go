// Package thread runs work that has a need of which thread it is on.
package thread

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// OnOwn calls work on a thread that then exits, so work may change it.
func OnOwn(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread never exits. While it is held, the next try gets another.
		defer runtime.UnlockOSThread()
		done <- OnOwn(work)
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
