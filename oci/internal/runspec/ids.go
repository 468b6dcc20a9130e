package runspec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// IDMaps say which ids of the host a user namespace has. nil stands for the host's own namespace.
type IDMaps struct{ Users, Groups []specs.LinuxIDMapping }

// Unmapped is the host's id for one that a namespace lacks. chown takes it to mean no change.
const Unmapped = -1

// HostUID returns the host's id for a user of the namespace.
func (m *IDMaps) HostUID(id uint32) int {
	if m == nil {
		return int(id)
	}
	return onHost(m.Users, id)
}

// HostGID returns the host's id for a group of the namespace.
func (m *IDMaps) HostGID(id uint32) int {
	if m == nil {
		return int(id)
	}
	return onHost(m.Groups, id)
}

func onHost(ranges []specs.LinuxIDMapping, id uint32) int {
	for _, r := range ranges {
		if id >= r.ContainerID && id-r.ContainerID < r.Size {
			return int(r.HostID) + int(id-r.ContainerID)
		}
	}
	return Unmapped
}

// Covers reports whether the namespace has both of these ids of the host, and so its root has power over
// a file that they own.
func (m *IDMaps) Covers(hostUID, hostGID uint32) bool {
	has := func(ranges []specs.LinuxIDMapping, id uint32) bool {
		return slices.ContainsFunc(ranges, func(r specs.LinuxIDMapping) bool {
			return id >= r.HostID && id-r.HostID < r.Size
		})
	}
	return m == nil || has(m.Users, hostUID) && has(m.Groups, hostGID)
}

// HostOptions rewrites the uid= and gid= among a filesystem's options, for a mount that the host's root makes.
// The kernel refuses an id that is Unmapped.
func (m *IDMaps) HostOptions(data string) string {
	if m == nil {
		return data
	}
	options := strings.Split(data, ",")
	for i, option := range options {
		name, value, _ := strings.Cut(option, "=")
		switch id, err := strconv.ParseUint(value, 10, 32); {
		case err != nil:
		case name == "uid":
			options[i] = "uid=" + strconv.Itoa(m.HostUID(uint32(id)))
		case name == "gid":
			options[i] = "gid=" + strconv.Itoa(m.HostGID(uint32(id)))
		}
	}
	return strings.Join(options, ",")
}
