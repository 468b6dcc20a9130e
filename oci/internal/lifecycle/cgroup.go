package lifecycle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"

	"podinit/oci"
	"podinit/oci/internal/cgroup"
)

// locateCgroup refuses one that is in use, whose processes a delete would kill.
func (b *creation) locateCgroup() (err error) {
	config := b.config.Cgroups
	if b.engine == oci.Fast {
		if b.group, err = cgroup.At(cmp.Or(config.Path, config.Name)); err != nil {
			return err
		}
		b.cgroupPaths = b.group.Paths()
	} else {
		m, err := manager.New(config)
		if err != nil {
			return err
		}
		b.cgroupPaths = m.GetPaths()
	}
	existing := cgroup.FromPaths(b.cgroupPaths)
	for _, d := range existing {
		if len(cgroup.Group{d}.Pids()) > 0 {
			return fmt.Errorf("linux.cgroupsPath: the cgroup %s is not empty", d.Path)
		}
	}
	if len(existing) > 0 && (&Container{record: record{Cgroup: b.cgroupPaths}}).isFrozen() {
		return errors.New("linux.cgroupsPath: the cgroup is frozen")
	}
	return nil
}

// warnOfIdleResources names the settings that the cgroup managers pass over in silence.
func warnOfIdleResources(r *specs.LinuxResources) {
	if r == nil {
		return
	}
	memory, cpu, io := cmp.Or(
		r.Memory,
		&specs.LinuxMemory{},
	), cmp.Or(
		r.CPU,
		&specs.LinuxCPU{},
	), cmp.Or(
		r.BlockIO,
		&specs.LinuxBlockIO{},
	)
	if memory.UseHierarchy != nil && !*memory.UseHierarchy {
		logrus.Warn("linux.resources.memory.useHierarchy has no effect: the kernel always uses the hierarchy")
	}
	// Callers send a zero, and for swappiness all ones, for what they leave alone.
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"memory.swappiness", memory.Swappiness != nil && *memory.Swappiness != math.MaxUint64},
		{"memory.disableOOMKiller", memory.DisableOOMKiller != nil && *memory.DisableOOMKiller},
		{"cpu.realtimeRuntime", unlessZero(cpu.RealtimeRuntime) != nil},
		{"cpu.realtimePeriod", unlessZero(cpu.RealtimePeriod) != nil},
		{"blockIO.leafWeight", io.LeafWeight != nil && *io.LeafWeight != 0},
		{"network", r.Network != nil && firstSetField(*r.Network) != ""},
	} {
		if field.set && cgroups.IsCgroup2UnifiedMode() {
			logrus.Warnf("linux.resources.%s has no effect: cgroup v2 has no such setting", field.name)
		}
	}
}

func (b *creation) makeCgroup() error {
	m, err := manager.NewWithPaths(b.config.Cgroups, b.cgroupPaths)
	if err == nil {
		err = b.group.CreateAll(b.config.Cgroups)
	}
	resources := *b.config.Cgroups.Resources
	if err == nil {
		resources.SkipDevices, err = b.group.SetListedDevices(&resources)
	}
	if err == nil {
		err = m.Set(&resources)
	}
	if err != nil {
		return fmt.Errorf("linux.resources: %w", err)
	}
	return nil
}

func (c *Container) cgroup() cgroup.Group { return cgroup.FromPaths(c.record.Cgroup) }

// cgroupFiles works on the cgroup's files, whoever made it.
func (c *Container) cgroupFiles() (cgroups.Manager, error) {
	if len(c.record.Cgroup) == 0 {
		return nil, errors.New("the container has no cgroup")
	}
	return manager.NewWithPaths(
		&cgroups.Cgroup{Rootless: c.record.RootlessCgroups, Resources: &cgroups.Resources{}},
		c.record.Cgroup,
	)
}

// cgroupManager goes through systemd if that made the cgroup, and gives the spec's resources in its form.
func (c *Container) cgroupManager(spec *specs.Spec) (cgroups.Manager, *cgroups.Resources, error) {
	config, err := specconv.CreateCgroupConfig(&specconv.CreateOpts{
		Spec:             spec,
		CgroupName:       c.record.ID,
		UseSystemdCgroup: c.record.SystemdCgroup,
		RootlessCgroups:  c.record.RootlessCgroups,
	}, nil)
	if err != nil {
		return nil, nil, err
	}
	config.SkipDevices = true
	m, err := manager.NewWithPaths(config, c.record.Cgroup)
	return m, config.Resources, err
}

func (c *Container) removeCgroup() error {
	if len(c.record.Cgroup) == 0 {
		return nil
	}
	m, err := c.cgroupFiles()
	if c.record.SystemdCgroup {
		// Without its config, the creation had not come to the unit.
		if spec, missing := c.Spec(); missing == nil {
			m, _, err = c.cgroupManager(spec)
		}
	}
	if err == nil {
		err = m.Destroy()
	}
	if err != nil && len(c.cgroup()) > 0 {
		return fmt.Errorf("remove the container's cgroup: %w", err)
	}
	return nil
}

func (c *Container) isFrozen() bool {
	m, err := c.cgroupFiles()
	if err != nil {
		return false
	}
	state, _ := m.GetFreezerState()
	return state == cgroups.Frozen
}

func (c *Container) freeze(state cgroups.FreezerState) error {
	m, err := c.cgroupFiles()
	if err != nil {
		return err
	}
	return m.Freeze(state)
}

// thaw follows a SIGKILL, which a process in the v1 freezer does not notice.
func (c *Container) thaw() {
	if c.isFrozen() {
		_ = c.freeze(cgroups.Thawed)
	}
}

// Pause freezes the container's processes.
func (c *Container) Pause() error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if status := c.Status(); status != specs.StateRunning && status != specs.StateCreated {
		return fmt.Errorf("%w: it is %s", errNotRunning, status)
	}
	return c.freeze(cgroups.Frozen)
}

// Resume undoes Pause.
func (c *Container) Resume() error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if status := c.Status(); status != statePaused {
		return fmt.Errorf("container not paused: it is %s", status)
	}
	return c.freeze(cgroups.Thawed)
}

// Pids lists the container's processes.
func (c *Container) Pids() []int {
	if group := c.cgroup(); len(group) > 0 {
		return group.Pids()
	}
	if c.isAlive() {
		return []int{c.record.Pid}
	}
	return nil
}

// Stats reads the container's cgroup, and counts its processes that were killed for memory.
func (c *Container) Stats() (stats *cgroups.Stats, oomKills uint64, err error) {
	m, err := c.cgroupFiles()
	if err != nil {
		return nil, 0, err
	}
	oomKills, _ = m.OOMKillCount()
	stats, err = m.GetStats()
	return stats, oomKills, err
}

// Update sets the resources that are given, and keeps the others. If it fails, it sets none.
func (c *Container) Update(change *specs.LinuxResources) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if c.Status() == specs.StateStopped {
		return errNotRunning
	}
	warnOfIdleResources(change)
	// The merge writes through pointers, which the settings of the first copy keep.
	unchanged, err := c.Spec()
	if err != nil {
		return err
	}
	m, before, err := c.cgroupManager(unchanged)
	if err != nil {
		return err
	}
	spec, err := c.Spec()
	if err != nil {
		return err
	}
	if spec.Linux.Resources, err = mergeResources(spec.Linux.Resources, *change); err != nil {
		return err
	}
	_, after, err := c.cgroupManager(spec)
	if err != nil {
		return err
	}
	if err := m.Set(after); err != nil {
		return errors.Join(err, m.Set(undoing(before, after)))
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return c.replace(configFile, text)
}

// undoing is before, with "no limit" spelled out where after has one: a zero would leave it.
func undoing(before, after *cgroups.Resources) *cgroups.Resources {
	undo := *before
	for old, set := range map[*int64]int64{
		&undo.Memory: after.Memory, &undo.MemorySwap: after.MemorySwap, &undo.MemoryReservation: after.MemoryReservation, &undo.CpuQuota: after.CpuQuota,
	} {
		if *old == 0 && set != 0 {
			*old = -1
		}
	}
	if undo.PidsLimit == nil && after.PidsLimit != nil {
		undo.PidsLimit = new(int64(-1))
	}
	if undo.CpuShares == 0 && after.CpuShares != 0 {
		undo.CpuShares, undo.CpuWeight = 1024, 100
	}
	return &undo
}

// mergeResources is needed since some files take two settings at once, as cpu.max does.
func mergeResources(old *specs.LinuxResources, change specs.LinuxResources) (*specs.LinuxResources, error) {
	merged := cmp.Or(old, &specs.LinuxResources{})
	if len(change.Devices) > 0 && !reflect.DeepEqual(change.Devices, merged.Devices) {
		logrus.Warn("devices: a container's device rules cannot be updated, so they stay as they are")
	}
	change.Devices = nil
	if cpu := change.CPU; cpu != nil {
		// Callers send a zero for what they leave alone.
		change.CPU = new(*cpu)
		change.CPU.Period, change.CPU.Quota = unlessZero(cpu.Period), unlessZero(cpu.Quota)
		if cpu.Idle != nil && cpu.Shares == nil && merged.CPU != nil {
			merged.CPU.Shares = nil
		}
	}
	if memory := change.Memory; memory != nil && merged.Memory != nil && memory.Limit != nil && *memory.Limit == -1 {
		merged.Memory.Swap = nil
	}
	// Entries of these lists would be merged by position. What they have set stays set.
	merged.BlockIO, merged.HugepageLimits, merged.Network, merged.Unified = nil, nil, nil, nil
	text, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	return merged, json.Unmarshal(text, merged)
}

func unlessZero[T int64 | uint64](n *T) *T {
	if n == nil || *n == 0 {
		return nil
	}
	return n
}
