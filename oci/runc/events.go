package runc

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/types"
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/lifecycle"
)

// WriteEvents writes a container's statistics at each interval, and its OOM kills, until it ends.
// With an interval of 0 it writes the statistics once.
func (Bundles) WriteEvents(out io.Writer, container *lifecycle.Container, interval time.Duration) error {
	handle, events := container.Handle(), json.NewEncoder(out)
	if len(handle.Cgroup) == 0 {
		return errors.New("the container has no cgroup")
	}
	// The files say all, whoever made the cgroup.
	config := &cgroups.Cgroup{Rootless: handle.RootlessCgroups, Resources: &cgroups.Resources{}}
	files, err := manager.NewWithPaths(config, handle.Cgroup)
	if err != nil {
		return err
	}
	reported, _ := files.OOMKillCount()
	stats, err := files.GetStats()
	if err != nil {
		return err
	}
	for {
		err := events.Encode(types.Event{Type: "stats", ID: handle.ID, Data: inRuncForm(stats)})
		if err != nil || interval == 0 {
			return err
		}
		ended := container.AwaitEnd(interval)
		kills, _ := files.OOMKillCount()
		// The cgroup may go as soon as the container ends.
		if stats, err = files.GetStats(); err != nil && container.Status() != specs.StateStopped {
			return err
		}
		for ; reported < kills; reported++ {
			if err := events.Encode(types.Event{Type: "oom", ID: handle.ID}); err != nil {
				return err
			}
		}
		if ended || err != nil {
			return nil
		}
	}
}

// inRuncForm converts the cgroup library's statistics to those that runc prints.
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
	cpu, throttling := &from.CpuStats.CpuUsage, &from.CpuStats.ThrottlingData
	m, io := &from.MemoryStats, &from.BlkioStats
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
			IoServiceBytesRecursive: blocks(io.IoServiceBytesRecursive),
			IoServicedRecursive:     blocks(io.IoServicedRecursive),
			IoQueuedRecursive:       blocks(io.IoQueuedRecursive),
			IoServiceTimeRecursive:  blocks(io.IoServiceTimeRecursive),
			IoWaitTimeRecursive:     blocks(io.IoWaitTimeRecursive),
			IoMergedRecursive:       blocks(io.IoMergedRecursive),
			IoTimeRecursive:         blocks(io.IoTimeRecursive),
			SectorsRecursive:        blocks(io.SectorsRecursive),
			PSI:                     io.PSI,
		},
		Hugetlb: map[string]types.Hugetlb{},
	}
	for size, pages := range from.HugetlbStats {
		stats.Hugetlb[size] = types.Hugetlb{Usage: pages.Usage, Max: pages.MaxUsage, Failcnt: pages.Failcnt}
	}
	return stats
}
