package commands

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

// boundRuntime readies a podinit that shares its environment with its apps.
// GOGC=off is meant for them, and would let podinit grow for ever.
func boundRuntime() {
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

// pidsLimit is the container's, or 0 if none can be seen.
func pidsLimit() int {
	for _, name := range []string{"/sys/fs/cgroup/pids.max", "/sys/fs/cgroup/pids/pids.max"} {
		if text, err := os.ReadFile(name); err == nil {
			limit, _ := strconv.Atoi(strings.TrimSpace(string(text)))
			return limit
		}
	}
	return 0
}

// pidsFor counts podinit's threads, and a keeper and a process for each app.
func pidsFor(apps int) int { return supervisorThreads + 2*apps }

// reservePids takes podinit's share of the container's pids before the apps can.
// A limit may be out of sight, as a Kubernetes Pod's is, so only a lone command,
// which is to start as fast as under tini, goes without when none is seen.
func reservePids(apps int, loneCommand bool) error {
	limit := pidsLimit()
	if limit > 0 && limit < pidsFor(apps) {
		return fmt.Errorf(
			"the container's pids limit is %d, and podinit and its apps need at least %d; raise it",
			limit,
			pidsFor(apps),
		)
	}
	if limit > 0 || !loneCommand {
		reserveThreads()
	}
	return nil
}
