package verbs

import (
	"errors"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/types"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func (c *call) events() error {
	once := c.toggle("stats", "print the statistics once")
	interval := c.flags.Duration("interval", 5*time.Second, "the `time` between statistics")
	container, err := c.container()
	switch {
	case err != nil:
		return err
	case *interval <= 0:
		return errors.New("--interval must be above zero")
	case container.Status() == specs.StateStopped:
		return errors.New("container not running")
	}
	id := container.State().ID
	stats, reported, err := container.Stats()
	if err != nil {
		return err
	}
	for ended := false; ; {
		if !ended {
			if err := printJSON(types.Event{Type: "stats", ID: id, Data: inRuncForm(stats)}, ""); err != nil {
				return err
			}
		}
		if *once || ended {
			return nil
		}
		ended = container.AwaitEnd(*interval)
		var kills uint64
		// The cgroup may go as soon as the container ends.
		if stats, kills, err = container.Stats(); err != nil && container.Status() != specs.StateStopped {
			return err
		}
		for ended = ended || err != nil; reported < kills; reported++ {
			if err := printJSON(types.Event{Type: "oom", ID: id}, ""); err != nil {
				return err
			}
		}
	}
}

func inRuncForm(from *cgroups.Stats) *types.Stats {
	memory := func(m cgroups.MemoryData) types.MemoryEntry {
		return types.MemoryEntry{Limit: m.Limit, Usage: m.Usage, Max: m.MaxUsage, Failcnt: m.Failcnt}
	}
	blocks := func(entries []cgroups.BlkioStatEntry) (same []types.BlkioEntry) {
		for _, entry := range entries {
			same = append(same, types.BlkioEntry(entry))
		}
		return same
	}
	cpu, throttling, m, io := &from.CpuStats.CpuUsage, &from.CpuStats.ThrottlingData, &from.MemoryStats, &from.BlkioStats
	stats := &types.Stats{
		CPU: types.Cpu{
			Usage: types.CpuUsage{
				Total:        cpu.TotalUsage,
				Kernel:       cpu.UsageInKernelmode,
				User:         cpu.UsageInUsermode,
				Percpu:       cpu.PercpuUsage,
				PercpuKernel: cpu.PercpuUsageInKernelmode,
				PercpuUser:   cpu.PercpuUsageInUsermode,
			},
			Throttling: types.Throttling{
				Periods:          throttling.Periods,
				ThrottledPeriods: throttling.ThrottledPeriods,
				ThrottledTime:    throttling.ThrottledTime,
			},
			PSI: from.CpuStats.PSI,
		},
		CPUSet: types.CPUSet(from.CPUSetStats),
		Memory: types.Memory{
			Cache:     m.Cache,
			Usage:     memory(m.Usage),
			Swap:      memory(m.SwapUsage),
			Kernel:    memory(m.KernelUsage),
			KernelTCP: memory(m.KernelTCPUsage),
			Raw:       m.Stats,
			PSI:       m.PSI,
		},
		Pids: types.Pids{Current: from.PidsStats.Current, Limit: from.PidsStats.Limit},
		Blkio: types.Blkio{
			IoServiceBytesRecursive: blocks(
				io.IoServiceBytesRecursive,
			),
			IoServicedRecursive:    blocks(io.IoServicedRecursive),
			IoQueuedRecursive:      blocks(io.IoQueuedRecursive),
			IoServiceTimeRecursive: blocks(io.IoServiceTimeRecursive),
			IoWaitTimeRecursive:    blocks(io.IoWaitTimeRecursive),
			IoMergedRecursive:      blocks(io.IoMergedRecursive),
			IoTimeRecursive:        blocks(io.IoTimeRecursive),
			SectorsRecursive:       blocks(io.SectorsRecursive),
			PSI:                    io.PSI,
		},
		Hugetlb: map[string]types.Hugetlb{},
	}
	for size, pages := range from.HugetlbStats {
		stats.Hugetlb[size] = types.Hugetlb{Usage: pages.Usage, Max: pages.MaxUsage, Failcnt: pages.Failcnt}
	}
	return stats
}
