package manifest

import (
	"cmp"
	"path"
	"strings"
)

// A Device is a device node of the host that an app may use.
type Device struct {
	// HostPath may be a link to the node, as those in /dev/serial/by-id are.
	HostPath string `json:"hostPath"`
	// Path is where the app sees it.
	Path string `json:"path,omitempty"`
	// Permissions has some of the letters r, w and m, for read, write and mknod.
	Permissions string `json:"permissions,omitempty"`
}

const allDevicePermissions = "rwm"

func (d *Device) fillDefaults() {
	d.HostPath = path.Clean(d.HostPath)
	d.Path = path.Clean(cmp.Or(d.Path, d.HostPath))
	d.Permissions = cmp.Or(d.Permissions, allDevicePermissions)
}

// checkDevices checks an app's devices as they are written. The host is asked about them at the pod's start.
func (v *validator) checkDevices(a *App) {
	taken := map[string]bool{}
	for i, device := range a.Devices {
		at := a.at.Field("devices").Index(i)
		seenAt := path.Clean(cmp.Or(device.Path, device.HostPath))
		switch {
		case device.HostPath == "":
			v.Errorf(at.Field("hostPath"), "is required: a device of the host, such as /dev/fuse")
		case !isInDev(device.HostPath):
			v.Errorf(at.Field("hostPath"), "%q must be a path under /dev", device.HostPath)
		case !isInDev(seenAt):
			v.Errorf(at.Field("path"), "%q must be a path under /dev, as the app sees it", device.Path)
		case isMountedInDev(seenAt):
			v.Errorf(at.FirstOf("path", "hostPath"), "the app has a %s of its own; give the device another `path`", seenAt)
		case taken[seenAt]:
			v.Errorf(at.FirstOf("path", "hostPath"), "another device is already at %s", seenAt)
		}
		taken[seenAt] = true
		if strings.Trim(device.Permissions, allDevicePermissions) != "" {
			v.Errorf(at.Field("permissions"), "%q must be made of r, w and m, for read, write and mknod",
				device.Permissions)
		}
	}
}

func isInDev(name string) bool { return strings.HasPrefix(path.Clean(name), "/dev/") }

// isMountedInDev reports whether podinit puts something of its own at a clean path, which would hide a device.
func isMountedInDev(name string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(name, "/dev/"), "/")
	switch first {
	case "pts", "ptmx", "shm", "mqueue", "fd", "stdin", "stdout", "stderr", "termination-log":
		return true
	default:
		return false
	}
}
