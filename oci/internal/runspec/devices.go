package runspec

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Device is a node to make in a container.
type Device struct {
	Path string
	// Mode has the node's type and its permissions, as mknod takes them.
	Mode         uint32
	Major, Minor int64
	UID, GID     uint32
}

// AnyNumber stands for every major or minor number in a device rule.
const AnyNumber = -1

// defaultDevices are what every container may use. Those with a path are also made for it.
var defaultDevices = [...]struct {
	path, kind   string
	major, minor int64
	access       string
}{
	// A node of any device may be made, though not opened.
	{"", "c", AnyNumber, AnyNumber, "m"},
	{"", "b", AnyNumber, AnyNumber, "m"},
	{"/dev/null", "c", 1, 3, "rwm"},
	{"/dev/random", "c", 1, 8, "rwm"},
	{"/dev/full", "c", 1, 7, "rwm"},
	{"/dev/tty", "c", 5, 0, "rwm"},
	{"/dev/zero", "c", 1, 5, "rwm"},
	{"/dev/urandom", "c", 1, 9, "rwm"},
	{"", "c", 136, AnyNumber, "rwm"}, // /dev/pts/*
	{"", "c", 5, 2, "rwm"},           // /dev/pts/ptmx
	{"", "c", 10, 200, "rwm"},        // /dev/net/tun
}

// replaces reports whether the spec has a device of its own at a default one's path.
func replaces(own []specs.LinuxDevice, path string) bool {
	return path != "" && slices.ContainsFunc(own, func(d specs.LinuxDevice) bool { return d.Path == path })
}

// parseDevices returns the default devices that the spec does not replace, and then its own.
func parseDevices(own []specs.LinuxDevice) (all []Device, err error) {
	const everyone = 0o666
	for _, d := range defaultDevices {
		if d.path != "" && !replaces(own, d.path) {
			all = append(all, Device{Path: d.path, Mode: unix.S_IFCHR | everyone, Major: d.major, Minor: d.minor})
		}
	}
	for _, d := range own {
		device := Device{Path: d.Path, Mode: everyone, Major: d.Major, Minor: d.Minor}
		if d.FileMode != nil {
			device.Mode = uint32(*d.FileMode) & 0o7777
		}
		switch d.Type {
		case "c", "u":
			device.Mode |= unix.S_IFCHR
		case "b":
			device.Mode |= unix.S_IFBLK
		case "p":
			device.Mode |= unix.S_IFIFO
		default:
			return nil, fmt.Errorf("invalid device type %q", d.Type)
		}
		device.UID = Value(d.UID)
		device.GID = Value(d.GID)
		all = append(all, device)
	}
	return all, nil
}

// Resources returns a copy of linux.resources whose device rules end with those for the default devices.
func Resources(linux *specs.Linux) *specs.LinuxResources {
	resources := Value(linux.Resources)
	resources.Devices = slices.Clip(resources.Devices)
	for _, d := range defaultDevices {
		if replaces(linux.Devices, d.path) {
			continue
		}
		resources.Devices = append(resources.Devices, specs.LinuxDeviceCgroup{
			Allow:  true,
			Type:   d.kind,
			Major:  new(d.major),
			Minor:  new(d.minor),
			Access: d.access,
		})
	}
	return &resources
}

// Value returns what an optional field of a spec holds, or the zero value if it is left out.
func Value[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}
