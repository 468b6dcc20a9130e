package spawn

// #include "child.h"
import "C"

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var (
	// forking is held shared by each fork, since a new mark would take its stack away.
	forking sync.RWMutex
	// dontFork is set by MarkDontFork.
	dontFork atomic.Bool
)

// MarkDontFork leaves the Go runtime's memory out of later forks. That saves copying its page tables and
// then faulting each page back in. After it the main thread must not fork.
func MarkDontFork() {
	if !dontFork.Swap(true) && C.spawn_is_static() == 0 {
		markAnonymous()
	}
}

// refreshDontFork comes before each fork, and marks what the heap and the threads have gained since the last.
// It does not wait for another fork to end.
func refreshDontFork() {
	if dontFork.Load() && forking.TryLock() {
		C.spawn_mark_dont_fork()
		forking.Unlock()
	}
}

// markAnonymous is for a program with shared libraries, which lie among its other memory.
func markAnonymous() {
	forking.Lock()
	defer forking.Unlock()
	text, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(text)) {
		const nameField = 5
		fields := strings.Fields(line)
		if len(fields) > nameField && !strings.HasPrefix(fields[nameField], "[anon:") {
			continue
		}
		first, last, _ := strings.Cut(fields[0], "-")
		start, _ := strconv.ParseUint(first, 16, 64)
		end, _ := strconv.ParseUint(last, 16, 64)
		_, _, _ = unix.RawSyscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTFORK)
	}
}
