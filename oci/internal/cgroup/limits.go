package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // sets cgroups.DevicesSetV2
	"golang.org/x/sys/unix"
)

// Set applies the memory, CPU, pids and device settings of r.
func (g Group) Set(r *cgroups.Resources) error {
	for _, s := range settings(r) {
		d := g.with(s.controller)
		if d == nil {
			return fmt.Errorf("the %s cgroup controller is not available", s.controller)
		}
		file, value := s.v1File, s.v1Value
		if d.V2 {
			file, value = s.v2File, s.v2Value
		}
		if file == "" {
			continue
		}
		switch err := d.write(file, value); {
		case s.optional && errors.Is(err, fs.ErrNotExist):
		// v1 refuses a quota above an ancestor's, which then binds instead, as on v2.
		case file == "cpu.cfs_quota_us" && errors.Is(err, unix.EINVAL):
		case err != nil:
			return err
		}
	}
	return g.setDevices(r)
}

type setting struct {
	controller      string
	v1File, v1Value string
	v2File, v2Value string
	// optional is for a file that a kernel without swap accounting lacks.
	optional bool
}

func settings(r *cgroups.Resources) (all []setting) {
	add := func(when bool, s setting) {
		if when {
			all = append(all, s)
		}
	}
	memory, low, swap := decimal(r.Memory), decimal(r.MemoryReservation), r.MemorySwap
	add(r.Memory > 0, setting{Memory, "memory.limit_in_bytes", memory, "memory.max", memory, false})
	add(
		swap > 0,
		setting{
			Memory,
			"memory.memsw.limit_in_bytes",
			decimal(swap),
			"memory.swap.max",
			decimal(swap - r.Memory),
			true,
		},
	)
	add(r.MemoryReservation > 0, setting{Memory, "memory.soft_limit_in_bytes", low, "memory.low", low, false})
	add(r.Unified[OOMGroup] != "", setting{Memory, "", "", OOMGroup, r.Unified[OOMGroup], false})

	add(r.CpuShares > 0, setting{CPU, "cpu.shares", decimal(r.CpuShares), "cpu.weight", decimal(r.CpuWeight), false})
	quota, period := decimal(r.CpuQuota), decimal(r.CpuPeriod)
	add(r.CpuQuota > 0 && r.CpuPeriod != DefaultPeriod, setting{CPU, "cpu.cfs_period_us", period, "", "", false})
	add(r.CpuQuota > 0, setting{CPU, "cpu.cfs_quota_us", quota, "cpu.max", quota + " " + period, false})

	if r.PidsLimit != nil {
		add(
			*r.PidsLimit > 0,
			setting{Pids, "pids.max", decimal(*r.PidsLimit), "pids.max", decimal(*r.PidsLimit), false},
		)
	}
	return all
}

const (
	// DefaultPeriod is the kernel's CPU period, in microseconds.
	DefaultPeriod = 100_000
	// OOMGroup is the v2 setting that makes an OOM kill take the whole cgroup.
	OOMGroup = "memory.oom.group"
)

func decimal[T int64 | uint64](n T) string { return strconv.FormatInt(int64(n), 10) }

func (g Group) setDevices(r *cgroups.Resources) error {
	d := g.with(devices)
	switch {
	case len(r.Devices) == 0:
		return nil
	case d == nil && g.unified() == nil:
		return errors.New("the devices cgroup controller is not available")
	case d == nil:
		if err := cgroups.DevicesSetV2(g.unified().Path, r); err != nil {
			return fmt.Errorf("restrict devices: %w", err)
		}
		return nil
	}
	for rules := r.Devices; len(rules) > 0; {
		var alike []string
		allow := rules[0].Allow
		for ; len(rules) > 0 && rules[0].Allow == allow; rules = rules[1:] {
			alike = append(alike, rules[0].CgroupString())
		}
		file := "devices.deny"
		if allow {
			file = "devices.allow"
		}
		if err := d.write(file, alike...); err != nil {
			return err
		}
	}
	return nil
}

// OOMKills counts the processes of g that the kernel has killed for memory.
func (g Group) OOMKills() int {
	d := g.with(Memory)
	if d == nil {
		return 0
	}
	file := "memory.oom_control"
	if d.V2 {
		file = "memory.events"
	}
	text, _ := d.read(file)
	count, _ := strconv.Atoi(field(text, "oom_kill"))
	return count
}

// Requests is the part of r that is weighed against a cgroup's siblings, and so
// has to be set on its ancestors too.
func Requests(r *cgroups.Resources) *cgroups.Resources {
	return &cgroups.Resources{MemoryReservation: r.MemoryReservation, CpuShares: r.CpuShares, CpuWeight: r.CpuWeight}
}

// IgnoresReservation reports, after a Set with one, whether the kernel took the
// v1 soft limit and dropped it, as recent ones do.
func (g Group) IgnoresReservation() bool {
	d := g.with(Memory)
	if d.V2 {
		return false
	}
	text, _ := d.read("memory.soft_limit_in_bytes")
	limit, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return limit > 1<<62
}

// Usage gives the memory charged to g and the CPU time that it has had, each
// nil if no hierarchy counts it.
func (g Group) Usage() (memoryBytes *int64, cpuSeconds *float64) {
	number := func(d *Dir, file, key string) *int64 {
		if d == nil {
			return nil
		}
		text, _ := d.read(file)
		if key != "" {
			text = field(text, key)
		}
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return nil
		}
		return &n
	}
	if micro := number(g.unified(), "cpu.stat", "usage_usec"); micro != nil {
		cpuSeconds = new(float64(*micro) / 1e6)
	} else if nano := number(g.with("cpuacct"), "cpuacct.usage", ""); nano != nil {
		cpuSeconds = new(float64(*nano) / 1e9)
	}
	return cmp.Or(
		number(g.with(Memory), "memory.current", ""),
		number(g.with(Memory), "memory.usage_in_bytes", ""),
	), cpuSeconds
}
