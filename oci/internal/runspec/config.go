// Package runspec reads an OCI runtime spec into the form that the fast engine works from,
// checks it, and says whether that engine can enforce all of it.
//
// It does the part of runc's specconv and validate that the fast engine needs, since those
// would bring D-Bus, eBPF and libseccomp into the core. Its tests hold it to both.
package runspec

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Engine is a way to make a container of a runtime spec.
type Engine string

// The engines. Their names are stored.
const (
	// Fast forks a child that makes a prepared list of syscalls.
	Fast Engine = "fast"
	// Libcontainer makes the container as runc does. Only the full program has it.
	Libcontainer Engine = "libcontainer"
)

// Config is a container's filesystem and namespaces, with the spec's words turned into the kernel's flags.
type Config struct {
	// Rootfs is an absolute path.
	Rootfs       string
	ReadOnlyRoot bool
	// RootPropagation is 0, or MS_* flags such as MS_SLAVE|MS_REC.
	RootPropagation int
	Mounts          []*Mount
	// Devices are the nodes to make: the default ones, and the spec's.
	Devices       []Device
	MaskedPaths   []string
	ReadOnlyPaths []string
	Namespaces    Namespaces
	// MountLabel, unless empty, is the SELinux label of the filesystems that are made for the container.
	MountLabel string
}

// Parse reads a spec that has a root and a linux section. Relative paths start at dir.
func Parse(spec *specs.Spec, dir string) (*Config, error) {
	linux := spec.Linux
	config := &Config{
		Rootfs:          absolute(spec.Root.Path, dir),
		ReadOnlyRoot:    spec.Root.Readonly,
		RootPropagation: propagationOf(linux.RootfsPropagation),
		MaskedPaths:     linux.MaskedPaths,
		ReadOnlyPaths:   linux.ReadonlyPaths,
		Namespaces:      linux.Namespaces,
		MountLabel:      linux.MountLabel,
	}
	if linux.RootfsPropagation != "" && config.RootPropagation == 0 {
		return nil, fmt.Errorf("rootfsPropagation=%s is not supported", linux.RootfsPropagation)
	}
	if strings.ContainsAny(linux.MountLabel, "\"\x00") {
		return nil, fmt.Errorf("linux.mountLabel: %q is no SELinux label", linux.MountLabel)
	}
	if err := config.Namespaces.check(); err != nil {
		return nil, err
	}
	for i := range spec.Mounts {
		m, err := parseMount(&spec.Mounts[i], dir)
		if err != nil {
			return nil, err
		}
		if m.IDMapped && !hasContainersIDs(&spec.Mounts[i], linux) {
			m.extended = true
		}
		config.Mounts = append(config.Mounts, m)
	}
	var err error
	config.Devices, err = parseDevices(linux.Devices)
	return config, err
}

// hasContainersIDs reports whether a mount's id map is that of the container's user namespace.
func hasContainersIDs(m *specs.Mount, linux *specs.Linux) bool {
	isLeftOut := m.UIDMappings == nil && m.GIDMappings == nil
	isSame := slices.Equal(m.UIDMappings, linux.UIDMappings) && slices.Equal(m.GIDMappings, linux.GIDMappings)
	return Namespaces(linux.Namespaces).Has(specs.UserNamespace) && (isLeftOut || isSame)
}

func absolute(name, dir string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// CgroupName is linux.cgroupsPath, or else the container's id. No ".." in it can lead
// above the cgroup at which it starts.
func CgroupName(linux *specs.Linux, id string) string {
	if linux.CgroupsPath == "" {
		return id
	}
	rooted := filepath.Clean("/" + linux.CgroupsPath)
	if filepath.IsAbs(linux.CgroupsPath) {
		return rooted
	}
	return filepath.Clean("." + rooted)
}
