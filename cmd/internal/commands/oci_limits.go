package commands

import (
	"fmt"
	"runtime"
	"sync"

	"podinit/stage0/pods"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// What podinit needs of a supervised container's limits, beside the apps.
const (
	spareThreads      = 8
	supervisorThreads = spareThreads + 4
	supervisorBytes   = 16 << 20
)

// limitsOf gives 0 or less for no limit.
func limitsOf(spec *specs.Spec) (pids, bytes int64) {
	if spec.Linux == nil || spec.Linux.Resources == nil {
		return 0, 0
	}
	if set := spec.Linux.Resources.Pids; set != nil && set.Limit != nil {
		pids = *set.Limit
	}
	if set := spec.Linux.Resources.Memory; set != nil && set.Limit != nil {
		bytes = *set.Limit
	}
	return pids, bytes
}

// checkRoom refuses limits under which podinit could only crash.
func checkRoom(spec *specs.Spec, apps int) error {
	leastPids := int64(pidsFor(apps))
	switch pids, bytes := limitsOf(spec); {
	case pids > 0 && pids < leastPids:
		return fmt.Errorf("podinit/spec needs a pids limit of at least %d, and the container's is %d", leastPids, pids)
	case bytes > 0 && bytes < supervisorBytes:
		return fmt.Errorf(
			"podinit/spec needs a memory limit of at least %d MiB, and the container's is %d bytes",
			supervisorBytes>>20,
			bytes,
		)
	}
	return nil
}

// recordsWithin keeps the stored logs, which are in memory, to a small part of a tight limit.
func recordsWithin(spec *specs.Spec) (limits pods.Limits) {
	const tight, share = 256 << 20, 64
	if _, bytes := limitsOf(spec); bytes > 0 && bytes < tight {
		limits.PodLogBytes = bytes / share
	}
	return limits
}

// reserveThreads leaves the Go runtime idle threads to reuse. It aborts when it
// cannot make one, as it cannot once an app has used up the container's pids.
func reserveThreads() {
	var held, released sync.WaitGroup
	held.Add(spareThreads)
	for range spareThreads {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			held.Done()
			held.Wait()
		})
	}
	released.Wait()
}
