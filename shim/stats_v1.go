package shim

import (
	v1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/opencontainers/cgroups"
)

// metricsV1 converts the cgroup library's statistics to containerd's, for cgroup v1.
func metricsV1(from *cgroups.Stats, oomControl map[string]uint64, oomKills uint64) *v1.Metrics {
	cpu, throttling, io := &from.CpuStats.CpuUsage, &from.CpuStats.ThrottlingData, &from.BlkioStats
	metrics := &v1.Metrics{
		Pids: &v1.PidsStat{Current: from.PidsStats.Current, Limit: from.PidsStats.Limit},
		CPU: &v1.CPUStat{
			Usage: &v1.CPUUsage{
				Total:  cpu.TotalUsage,
				Kernel: cpu.UsageInKernelmode,
				User:   cpu.UsageInUsermode,
				PerCPU: cpu.PercpuUsage,
			},
			Throttling: &v1.Throttle{
				Periods:          throttling.Periods,
				ThrottledPeriods: throttling.ThrottledPeriods,
				ThrottledTime:    throttling.ThrottledTime,
			},
		},
		Memory: memoryV1(&from.MemoryStats),
		Blkio: &v1.BlkIOStat{
			IoServiceBytesRecursive: blocksV1(io.IoServiceBytesRecursive),
			IoServicedRecursive:     blocksV1(io.IoServicedRecursive),
			IoQueuedRecursive:       blocksV1(io.IoQueuedRecursive),
			IoServiceTimeRecursive:  blocksV1(io.IoServiceTimeRecursive),
			IoWaitTimeRecursive:     blocksV1(io.IoWaitTimeRecursive),
			IoMergedRecursive:       blocksV1(io.IoMergedRecursive),
			IoTimeRecursive:         blocksV1(io.IoTimeRecursive),
			SectorsRecursive:        blocksV1(io.SectorsRecursive),
		},
		MemoryOomControl: fillCounters(&v1.MemoryOomControl{}, oomControl),
	}
	metrics.MemoryOomControl.OomKill = oomKills
	for size, pages := range from.HugetlbStats {
		metrics.Hugetlb = append(metrics.Hugetlb,
			&v1.HugetlbStat{Usage: pages.Usage, Max: pages.MaxUsage, Failcnt: pages.Failcnt, Pagesize: size})
	}
	return metrics
}

func memoryV1(from *cgroups.MemoryStats) *v1.MemoryStat {
	entry := func(m cgroups.MemoryData) *v1.MemoryEntry {
		return &v1.MemoryEntry{Limit: m.Limit, Usage: m.Usage, Max: m.MaxUsage, Failcnt: m.Failcnt}
	}
	memory := fillCounters(&v1.MemoryStat{}, from.Stats)
	memory.HierarchicalSwapLimit = from.Stats["hierarchical_memsw_limit"]
	memory.Usage, memory.Swap = entry(from.Usage), entry(from.SwapUsage)
	memory.Kernel, memory.KernelTCP = entry(from.KernelUsage), entry(from.KernelTCPUsage)
	return memory
}

func blocksV1(from []cgroups.BlkioStatEntry) (entries []*v1.BlkIOEntry) {
	for _, e := range from {
		entries = append(entries, &v1.BlkIOEntry{Op: e.Op, Major: e.Major, Minor: e.Minor, Value: e.Value})
	}
	return entries
}
