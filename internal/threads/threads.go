// Package threads fits the Go runtime into a container whose environment and limits podinit shares with its apps.
package threads

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
)

const (
	// idle is how many threads Reserve leaves for the runtime to reuse.
	idle = 8
	// all also counts those that are always busy.
	all = idle + 4
)

// PidsFor counts podinit's threads, and a keeper and a process for each app.
func PidsFor(apps int) int { return all + 2*apps }

// BoundRuntime undoes the settings of the Go runtime that are meant for the apps.
// GOGC=off, for one, would let podinit grow for ever.
func BoundRuntime() {
	// More would only cost memory.
	const running = 2
	if runtime.GOMAXPROCS(0) > running {
		runtime.GOMAXPROCS(running)
	}
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		debug.SetGCPercent(100)
		debug.SetMemoryLimit(math.MaxInt64)
	}
}

// Reserve leaves the Go runtime idle threads to reuse. The runtime aborts when it
// cannot make one, as it cannot once an app has used up the container's pids.
func Reserve() {
	var held, released sync.WaitGroup
	held.Add(idle)
	for range idle {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			held.Done()
			held.Wait()
		})
	}
	released.Wait()
}

// ReservePids takes podinit's share of the container's pids before the apps can.
// A limit may be out of sight, as a Kubernetes Pod's is, so only a lone command,
// which is to start as fast as under tini, goes without when none is seen.
func ReservePids(apps int, loneCommand bool) error {
	limit, least := pidsLimit(), PidsFor(apps)
	if limit > 0 && limit < least {
		return fmt.Errorf("the container's pids limit is %d, and podinit and its apps need at least %d; raise it",
			limit, least)
	}
	if limit > 0 || !loneCommand {
		reserveOnce()
	}
	return nil
}

var reserveOnce = sync.OnceFunc(Reserve)

// BeginToReserve starts the work of ReservePids in the background, if the limit has room for it.
func BeginToReserve() {
	go func() {
		if limit := pidsLimit(); limit == 0 || limit >= PidsFor(1) {
			reserveOnce()
		}
	}()
}

var pidsLimit = sync.OnceValue(readPidsLimit)

// readPidsLimit returns the container's limit, or 0 if none can be seen.
func readPidsLimit() int {
	for _, name := range []string{"/sys/fs/cgroup/pids.max", "/sys/fs/cgroup/pids/pids.max"} {
		if text, err := os.ReadFile(name); err == nil {
			limit, _ := strconv.Atoi(strings.TrimSpace(string(text)))
			return limit
		}
	}
	return 0
}
