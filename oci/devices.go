package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// This file gives apps the devices that their manifests name.

// namedDevices are the host's nodes, by the hostPath that names each.
type namedDevices map[string]specs.LinuxDevice

// findDevices looks at the devices of a pod's apps. It needs the host's filesystem.
func findDevices(pod *manifest.Pod) (found namedDevices, errs error) {
	found = namedDevices{}
	for _, app := range pod.Apps {
		for _, device := range app.Devices {
			node, err := findDevice(device)
			if err != nil {
				errs = errors.Join(errs, fmt.Errorf("app %q: device %s: %w", app.Name, device.HostPath, err))
			}
			found[device.HostPath] = node
		}
	}
	return found, errs
}

func findDevice(device manifest.Device) (node specs.LinuxDevice, err error) {
	var stat unix.Stat_t
	if err := unix.Stat(device.HostPath, &stat); err != nil {
		return node, err
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		node.Type = "c"
	case unix.S_IFBLK:
		node.Type = "b"
	case unix.S_IFDIR:
		return node, errors.New("is a directory; name each of the devices in it")
	default:
		return node, errors.New("is not a device; mount a file as a hostPath volume")
	}
	node.Major, node.Minor = int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev))
	node.FileMode = new(fs.FileMode(stat.Mode & 0o777))
	node.UID, node.GID = new(stat.Uid), new(stat.Gid)
	if rootless() {
		return node, checkBorrowable(device)
	}
	return node, nil
}

// checkBorrowable refuses a device that an app without the real root would have more or less of than it asks for.
func checkBorrowable(device manifest.Device) error {
	for letter, access := range map[string]uint32{"r": unix.R_OK, "w": unix.W_OK} {
		isGranted := unix.Access(device.HostPath, access) == nil
		switch isWanted := strings.Contains(device.Permissions, letter); {
		case isWanted && !isGranted:
			return errors.New("your user may not use it so; join the group that owns it, or use sudo")
		case isGranted && !isWanted:
			return fmt.Errorf("only the real root can restrict it to %q; remove `permissions`, or use sudo",
				device.Permissions)
		}
	}
	return nil
}

// withOwnDevices adds the app's devices to nodes, in place of any that have their paths.
func (a *App) withOwnDevices(nodes []specs.LinuxDevice) ([]specs.LinuxDevice, error) {
	for _, device := range a.spec.Devices {
		node, found := a.pod.devices[device.HostPath]
		if !found {
			return nil, fmt.Errorf("device %s: the pod was started without it", device.HostPath)
		}
		node.Path = device.Path
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(d specs.LinuxDevice) bool { return d.Path == node.Path })
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// deviceRules are for the app's cgroup. Each engine then allows the few devices that every container has.
func (a *App) deviceRules() []specs.LinuxDeviceCgroup {
	isPrivileged := a.spec.SecurityContext.Privileged
	rules := []specs.LinuxDeviceCgroup{{Allow: isPrivileged, Access: "rwm"}}
	for _, device := range a.spec.Devices {
		if node, found := a.pod.devices[device.HostPath]; found && !isPrivileged {
			rules = append(rules, specs.LinuxDeviceCgroup{
				Allow:  true,
				Type:   node.Type,
				Major:  &node.Major,
				Minor:  &node.Minor,
				Access: device.Permissions,
			})
		}
	}
	return rules
}

// deviceSource returns the host's path of the device that the app sees at name.
func (a *App) deviceSource(name string) string {
	for _, device := range a.spec.Devices {
		if device.Path == name {
			return device.HostPath
		}
	}
	return name
}
