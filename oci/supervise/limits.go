package supervise

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/threads"
)

// leastMemory is what podinit needs of a supervised container's memory, beside the apps.
const leastMemory = 16 << 20

// limitsOf returns a container's limits on pids and memory. 0 or less is no limit.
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

// checkLimits refuses limits under which podinit could only crash.
func checkLimits(spec *specs.Spec, apps int) error {
	leastPids := int64(threads.PidsFor(apps))
	switch pids, bytes := limitsOf(spec); {
	case pids > 0 && pids < leastPids:
		return fmt.Errorf("podinit/spec needs a pids limit of at least %d, and the container's is %d", leastPids, pids)
	case bytes > 0 && bytes < leastMemory:
		return fmt.Errorf("podinit/spec needs a memory limit of at least %d MiB, and the container's is %d bytes",
			leastMemory>>20, bytes)
	}
	return nil
}

// logBytesWithin keeps the stored logs, which are in memory, to a small part of a tight limit. 0 is the default.
func logBytesWithin(spec *specs.Spec) int64 {
	const tight, share = 256 << 20, 64
	if _, bytes := limitsOf(spec); bytes > 0 && bytes < tight {
		return bytes / share
	}
	return 0
}
