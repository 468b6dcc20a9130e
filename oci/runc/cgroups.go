package runc

import (
	"encoding/json"
	"errors"
	"reflect"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/cgroups/systemd"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/configs/validate"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"

	"podinit/oci/internal/lifecycle"
	"podinit/oci/internal/runspec"
)

// SystemdIsAUsers reports whether the systemd that this process can reach is a user's, and not the system's.
func (Bundles) SystemdIsAUsers() bool {
	owner, err := systemd.DetectUID()
	return err == nil && owner != 0
}

// PrepareLimits checks limits that the core cannot write. set writes them, once the cgroup exists.
func (Bundles) PrepareLimits(h lifecycle.Handle, limits *specs.LinuxResources) (set func() error, err error) {
	config, err := cgroupConfig(h, &specs.Spec{Linux: &specs.Linux{Resources: limits}})
	if err != nil {
		return nil, err
	}
	if err := validate.Validate(&configs.Config{Rootfs: "/", Cgroups: config}); err != nil {
		return nil, err
	}
	m, err := manager.NewWithPaths(config, h.Cgroup)
	return func() error { return m.Set(config.Resources) }, err
}

// PrepareUnit checks a cgroup that systemd is to make for the fast engine. It changes nothing.
func (Bundles) PrepareUnit(h lifecycle.Handle, spec *specs.Spec, limits *specs.LinuxResources) (*lifecycle.Unit, error) {
	config, err := cgroupConfig(h, &specs.Spec{
		Annotations: spec.Annotations,
		Linux:       &specs.Linux{CgroupsPath: spec.Linux.CgroupsPath, Resources: limits},
	})
	if err != nil {
		return nil, err
	}
	// A unit that has failed, as after an OOM kill, would else stay until it is reset.
	collect := sd.Property{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")}
	config.SystemdProps = append(config.SystemdProps, collect)
	if err := validate.Validate(&configs.Config{Rootfs: "/", Cgroups: config}); err != nil {
		return nil, err
	}
	m, err := manager.New(config)
	if err != nil {
		return nil, err
	}
	return &lifecycle.Unit{
		Cgroup: m.GetPaths(),
		Start: func(pid int, owner *int) error {
			config.OwnerUID = owner
			return m.Apply(pid)
		},
		SetLimits: func() error { return m.Set(config.Resources) },
	}, nil
}

func cgroupConfig(h lifecycle.Handle, spec *specs.Spec) (*cgroups.Cgroup, error) {
	return specconv.CreateCgroupConfig(&specconv.CreateOpts{
		Spec:             spec,
		CgroupName:       h.ID,
		UseSystemdCgroup: h.SystemdCgroup,
		RootlessCgroups:  h.RootlessCgroups,
	}, nil)
}

// managerOf returns the manager of a cgroup that exists, which goes through systemd if that
// made it, and the spec's resources in its form. It leaves the device rules alone.
func managerOf(h lifecycle.Handle, spec *specs.Spec) (cgroups.Manager, *cgroups.Resources, error) {
	config, err := cgroupConfig(h, spec)
	if err != nil {
		return nil, nil, err
	}
	config.SkipDevices = true
	m, err := manager.NewWithPaths(config, h.Cgroup)
	return m, config.Resources, err
}

// RemoveUnit has systemd remove the cgroup that it made for a container.
func (Bundles) RemoveUnit(h lifecycle.Handle, spec *specs.Spec) error {
	m, _, err := managerOf(h, spec)
	if err != nil {
		return err
	}
	return m.Destroy()
}

// Update sets the resources that are given, in the cgroup and in spec, and keeps the others.
// If it fails, the cgroup has its old limits.
func (Bundles) Update(h lifecycle.Handle, spec *specs.Spec, change *specs.LinuxResources) error {
	m, before, err := managerOf(h, spec)
	if err != nil {
		return err
	}
	if spec.Linux.Resources, err = mergeResources(spec.Linux.Resources, *change); err != nil {
		return err
	}
	_, after, err := managerOf(h, spec)
	if err != nil {
		return err
	}
	if err := m.Set(after); err != nil {
		return errors.Join(err, m.Set(undoing(before, after)))
	}
	return nil
}

// undoing returns before, with "no limit" spelled out where after has one: a zero would leave it.
func undoing(before, after *cgroups.Resources) *cgroups.Resources {
	undo := *before
	for old, set := range map[*int64]int64{
		&undo.Memory:            after.Memory,
		&undo.MemorySwap:        after.MemorySwap,
		&undo.MemoryReservation: after.MemoryReservation,
		&undo.CpuQuota:          after.CpuQuota,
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

// mergeResources returns a copy of old with the change applied. A change alone would not do,
// since some files take two settings at once, as cpu.max does.
func mergeResources(old *specs.LinuxResources, change specs.LinuxResources) (*specs.LinuxResources, error) {
	merged := &specs.LinuxResources{}
	if err := overlay(merged, old); err != nil {
		return nil, err
	}
	if len(change.Devices) > 0 && !reflect.DeepEqual(change.Devices, merged.Devices) {
		logrus.Warn("devices: a container's device rules cannot be updated, so they stay as they are")
	}
	change.Devices = nil
	change.Memory, change.CPU = withoutZeros(runspec.Value(change.Memory), runspec.Value(change.CPU))
	// The kernel gives an idle cgroup no weight.
	if merged.CPU != nil && change.CPU.Idle != nil && change.CPU.Shares == nil {
		merged.CPU.Shares = nil
	}
	if merged.Memory != nil && runspec.Value(change.Memory.Limit) == -1 {
		merged.Memory.Swap = nil
	}
	// Entries of these lists would be merged by position. What they have set stays set.
	merged.BlockIO, merged.HugepageLimits, merged.Network, merged.Unified = nil, nil, nil, nil
	return merged, overlay(merged, &change)
}

// withoutZeros leaves out the zeros that callers such as Docker send for what they leave alone. The
// managers pass over them too, so a stored zero would hide a limit that is still in force.
func withoutZeros(memory specs.LinuxMemory, cpu specs.LinuxCPU) (*specs.LinuxMemory, *specs.LinuxCPU) {
	dropZeros(&memory.Limit, &memory.Reservation, &cpu.Quota, &cpu.RealtimeRuntime)
	dropZeros(&cpu.Shares, &cpu.Period, &cpu.RealtimePeriod)
	// Beside a new limit, a zero keeps the old sum of memory and swap from being weighed against it.
	if memory.Limit == nil {
		dropZeros(&memory.Swap)
	}
	return &memory, &cpu
}

func dropZeros[T int64 | uint64](fields ...**T) {
	for _, field := range fields {
		if runspec.Value(*field) == 0 {
			*field = nil
		}
	}
}

// overlay copies each field that is set in from, at any depth. The two share no pointer afterwards.
func overlay(onto, from *specs.LinuxResources) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, onto)
}
