package manager

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	sd "github.com/coreos/go-systemd/v22/dbus"
)

// Limits maps files of cgroup v2, such as memory.max, to the limits that they hold.
type Limits = map[string]string

// infinity is how systemd takes "no limit".
const infinity = uint64(math.MaxUint64)

// canEnforce reports whether the manager has a controller for each of the limits.
func (m *manager) canEnforce(limits Limits) bool {
	if !isUnified() {
		return len(limits) == 0 || os.Geteuid() == 0
	}
	text, _ := os.ReadFile(cgroupDir(m.cgroup) + "/cgroup.controllers")
	for file := range limits {
		controller, _, _ := strings.Cut(file, ".")
		if !slices.Contains(strings.Fields(string(text)), controller) {
			return false
		}
	}
	return true
}

// areDefault reports whether limits are only those that every unit has.
func (m *manager) areDefault(limits Limits) bool {
	return len(limits) == 0 || maps.Equal(limits, Limits{"pids.max": strconv.FormatUint(m.defaultTasks, 10)})
}

// limitProperties gives a unit the limits, and no others.
func limitProperties(limits Limits) (properties []sd.Property) {
	for file, name := range map[string]string{
		"memory.max":      "MemoryMax",
		"memory.high":     "MemoryHigh",
		"memory.swap.max": "MemorySwapMax",
		"pids.max":        "TasksMax",
	} {
		if limit, err := strconv.ParseUint(limits[file], 10, 64); err == nil {
			properties = append(properties, property(name, limit))
		}
	}
	// Each pod has a pids limit of its own, which its manifest may raise above systemd's default.
	if limits["pids.max"] == "" {
		properties = append(properties, property("TasksMax", infinity))
	}
	var quota, period uint64
	if _, err := fmt.Sscan(limits["cpu.max"], &quota, &period); err == nil {
		const second, percent = 1_000_000, 10_000
		// systemd stores the quota in whole percents, and drops one of 0 when it reloads.
		properties = append(properties, property("CPUQuotaPerSecUSec", max(quota*second/period, percent)))
	}
	if cpus := limits["cpuset.cpus"]; cpus != "" {
		properties = append(properties, property("AllowedCPUs", cpuMask(cpus)))
	}
	return properties
}

// cpuMask turns the kernel's list of CPUs, as in "0-3,8", into a bit for each.
func cpuMask(list string) (mask []byte) {
	for span := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		for cpu := first; cpu <= max(first, last); cpu++ {
			for len(mask) <= cpu/8 {
				mask = append(mask, 0)
			}
			mask[cpu/8] |= 1 << (cpu % 8)
		}
	}
	return mask
}
