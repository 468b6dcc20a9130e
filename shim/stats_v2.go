package shim

import (
	"slices"

	v2 "github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/opencontainers/cgroups"
)

// metricsV2 converts the cgroup library's statistics to containerd's, for cgroup v2.
func metricsV2(from *cgroups.Stats, events map[string]uint64, oomKills uint64) *v2.Metrics {
	const nanosPerMicro = 1000
	cpu := &from.CpuStats
	metrics := &v2.Metrics{
		Pids: &v2.PidsStat{Current: from.PidsStats.Current, Limit: from.PidsStats.Limit},
		CPU: &v2.CPUStat{
			UsageUsec:     cpu.CpuUsage.TotalUsage / nanosPerMicro,
			UserUsec:      cpu.CpuUsage.UsageInUsermode / nanosPerMicro,
			SystemUsec:    cpu.CpuUsage.UsageInKernelmode / nanosPerMicro,
			NrPeriods:     cpu.ThrottlingData.Periods,
			NrThrottled:   cpu.ThrottlingData.ThrottledPeriods,
			ThrottledUsec: cpu.ThrottlingData.ThrottledTime / nanosPerMicro,
			NrBursts:      cpu.BurstData.BurstsPeriods,
			BurstUsec:     cpu.BurstData.BurstTime / nanosPerMicro,
			PSI:           pressure(cpu.PSI),
		},
		Memory:       memoryV2(&from.MemoryStats),
		Io:           &v2.IOStat{Usage: devicesV2(&from.BlkioStats), PSI: pressure(from.BlkioStats.PSI)},
		MemoryEvents: fillCounters(&v2.MemoryEvents{}, events),
	}
	metrics.MemoryEvents.OomKill = oomKills
	for size, pages := range from.HugetlbStats {
		metrics.Hugetlb = append(metrics.Hugetlb, &v2.HugeTlbStat{Current: pages.Usage, Failcnt: pages.Failcnt, Pagesize: size})
	}
	return metrics
}

func memoryV2(from *cgroups.MemoryStats) *v2.MemoryStat {
	memory := fillCounters(&v2.MemoryStat{}, from.Stats)
	memory.Usage, memory.UsageLimit, memory.MaxUsage = from.Usage.Usage, from.Usage.Limit, from.Usage.MaxUsage
	swap := &from.SwapOnlyUsage
	memory.SwapUsage, memory.SwapLimit, memory.SwapMaxUsage = swap.Usage, swap.Limit, swap.MaxUsage
	memory.PSI = pressure(from.PSI)
	return memory
}

// devicesV2 puts io.stat together again, which the library has taken apart as v1 has it.
func devicesV2(from *cgroups.BlkioStats) (devices []*v2.IOEntry) {
	deviceOf := func(e cgroups.BlkioStatEntry) *v2.IOEntry {
		i := slices.IndexFunc(devices, func(d *v2.IOEntry) bool { return d.Major == e.Major && d.Minor == e.Minor })
		if i < 0 {
			i, devices = len(devices), append(devices, &v2.IOEntry{Major: e.Major, Minor: e.Minor})
		}
		return devices[i]
	}
	for _, e := range from.IoServiceBytesRecursive {
		if e.Op == "Read" {
			deviceOf(e).Rbytes = e.Value
		} else {
			deviceOf(e).Wbytes = e.Value
		}
	}
	for _, e := range from.IoServicedRecursive {
		if e.Op == "Read" {
			deviceOf(e).Rios = e.Value
		} else {
			deviceOf(e).Wios = e.Value
		}
	}
	return devices
}

func pressure(from *cgroups.PSIStats) *v2.PSIStats {
	if from == nil {
		return nil
	}
	data := func(d cgroups.PSIData) *v2.PSIData {
		return &v2.PSIData{Avg10: d.Avg10, Avg60: d.Avg60, Avg300: d.Avg300, Total: d.Total}
	}
	return &v2.PSIStats{Some: data(from.Some), Full: data(from.Full)}
}
