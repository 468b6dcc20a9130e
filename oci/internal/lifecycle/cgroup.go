package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/runspec"
)

// cgroup returns those of the container's cgroups that exist.
func (c *Container) cgroup() cgroup.Group { return cgroup.FromPaths(c.record.Cgroup) }

func (c *Container) freezer() cgroup.Freezer { return cgroup.FreezerOf(c.record.Cgroup) }

// checkCgroupUnused refuses a cgroup that has processes, which a delete would kill.
func (c *Container) checkCgroupUnused() error {
	for _, d := range c.cgroup() {
		if len(cgroup.Group{d}.Pids()) > 0 {
			return fmt.Errorf("linux.cgroupsPath: the cgroup %s is not empty", d.Path)
		}
	}
	if c.freezer().IsFrozen() {
		return errors.New("linux.cgroupsPath: the cgroup is frozen")
	}
	return nil
}

// warnOfIdleResources names the settings that the cgroup managers pass over in silence.
func (r *Runtime) warnOfIdleResources(resources *specs.LinuxResources) {
	if resources == nil {
		return
	}
	memory, cpu := runspec.Value(resources.Memory), runspec.Value(resources.CPU)
	if memory.UseHierarchy != nil && !*memory.UseHierarchy {
		r.Reporter.Warnf("linux.resources.memory.useHierarchy has no effect: the kernel always uses the hierarchy")
	}
	onlyV1 := func(field string, isSet bool) {
		if isSet && cgroup.HostHasOnlyV2() {
			r.Reporter.Warnf("linux.resources.%s has no effect: cgroup v2 has no such setting", field)
		}
	}
	// Callers send a zero, and for swappiness all ones, for what they leave alone.
	onlyV1("memory.swappiness", memory.Swappiness != nil && *memory.Swappiness != math.MaxUint64)
	onlyV1("memory.disableOOMKiller", runspec.Value(memory.DisableOOMKiller))
	onlyV1("cpu.realtimeRuntime", runspec.Value(cpu.RealtimeRuntime) != 0)
	onlyV1("cpu.realtimePeriod", runspec.Value(cpu.RealtimePeriod) != 0)
	onlyV1("blockIO.leafWeight", runspec.Value(runspec.Value(resources.BlockIO).LeafWeight) != 0)
	onlyV1("network", resources.Network != nil && runspec.FirstSetField(resources.Network) != "")
}

func (c *Container) removeCgroup() error {
	remove := func() error { return c.cgroup().RemoveOnceIdle() }
	if c.record.SystemdCgroup && len(c.record.Cgroup) > 0 && c.hasForeignParts() {
		// Without its config, the creation had not come to the unit.
		if spec, err := c.Spec(); err == nil {
			remove = func() error { return c.runtime.Library.RemoveUnit(c.Handle(), spec) }
		}
	}
	if err := remove(); err != nil && len(c.cgroup()) > 0 {
		return fmt.Errorf("remove the container's cgroup: %w", err)
	}
	return nil
}

// thaw follows a SIGKILL, which a process in the v1 freezer does not notice.
func (c *Container) thaw() {
	if freezer := c.freezer(); freezer.IsFrozen() {
		_ = freezer.Thaw()
	}
}

// Pause freezes the container's processes.
func (c *Container) Pause() error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if status := c.Status(); status != specs.StateRunning && status != specs.StateCreated {
		return fmt.Errorf("%w: it is %s", ErrNotRunning, status)
	}
	return c.freezer().Freeze()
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
	return c.freezer().Thaw()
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

// Update sets the resources that are given, and keeps the others. If it fails, it sets none.
// The Runtime must have a Library.
func (c *Container) Update(change *specs.LinuxResources) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if c.Status() == specs.StateStopped {
		return ErrNotRunning
	}
	c.runtime.warnOfIdleResources(change)
	spec, err := c.storedSpec()
	if err != nil {
		return err
	}
	// A change states no version, and comes from the engine that wrote the bundle.
	settlePidsLimit(change, spec.Version)
	if err := c.runtime.Library.Update(c.Handle(), spec, change); err != nil {
		return err
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return c.replace(configFile, text)
}
