package runspec

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Obstacle names something in a spec that the fast engine does not enforce, or returns "".
// It works from a list of what the engine does, so a field that a later specification adds is an obstacle.
func Obstacle(spec *specs.Spec, config *Config) string {
	return cmp.Or(ProcessObstacle(spec.Process), linuxObstacle(spec.Linux), hookObstacle(spec), config.MountObstacle())
}

// hookObstacle names the hooks that would have to run in a user namespace before its container has a root.
func hookObstacle(spec *specs.Spec) string {
	if len(Value(spec.Hooks).CreateContainer) > 0 && Namespaces(spec.Linux.Namespaces).Has(specs.UserNamespace) {
		return "createContainer hooks in a user namespace"
	}
	return ""
}

// FirstSetField returns the JSON name of a field that holds something, in the struct that
// fields points to. Callers clear the fields that they know in a copy, to find the others.
func FirstSetField(fields any) string {
	value := reflect.ValueOf(fields).Elem()
	for i := range value.NumField() {
		field := value.Field(i)
		isList := field.Kind() == reflect.Slice || field.Kind() == reflect.Map
		if !field.IsZero() && (!isList || field.Len() > 0) {
			name, _, _ := strings.Cut(value.Type().Field(i).Tag.Get("json"), ",")
			return name
		}
	}
	return ""
}

// ProcessObstacle is Obstacle for one process.
func ProcessObstacle(process *specs.Process) string {
	rest := *process
	rest.Terminal, rest.ConsoleSize = false, nil
	rest.User, rest.Args, rest.Env, rest.Cwd = specs.User{}, nil, nil, ""
	rest.Capabilities, rest.Rlimits, rest.NoNewPrivileges, rest.OOMScoreAdj = nil, nil, false, nil
	rest.ApparmorProfile, rest.SelinuxLabel = "", ""
	rest.Scheduler, rest.IOPriority, rest.ExecCPUAffinity = nil, nil, nil
	if field := FirstSetField(&rest); field != "" {
		return "process." + field
	}
	return ""
}

// linuxObstacle is Obstacle for the namespaces and the other fields of the linux section.
func linuxObstacle(linux *specs.Linux) string {
	for _, n := range linux.Namespaces {
		switch n.Type {
		case specs.PIDNamespace, specs.NetworkNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.UserNamespace:
		case specs.MountNamespace, specs.CgroupNamespace:
			if n.Path != "" {
				return fmt.Sprintf("a %s namespace joined by path", n.Type)
			}
		default:
			return fmt.Sprintf("a %s namespace", n.Type)
		}
	}
	if !Namespaces(linux.Namespaces).Has(specs.MountNamespace) {
		return "a container in the caller's mount namespace"
	}
	// An empty map is still refused without a time namespace.
	if linux.TimeOffsets != nil {
		return "linux.timeOffsets"
	}
	rest := *linux
	rest.Namespaces, rest.Sysctl, rest.Devices, rest.Seccomp = nil, nil, nil, nil
	rest.Resources, rest.CgroupsPath = nil, ""
	rest.UIDMappings, rest.GIDMappings, rest.MountLabel = nil, nil, ""
	rest.RootfsPropagation, rest.MaskedPaths, rest.ReadonlyPaths = "", nil, nil
	if field := FirstSetField(&rest); field != "" {
		return "linux." + field
	}
	return ""
}

// MountObstacle is Obstacle for the mounts and the devices.
func (c *Config) MountObstacle() string {
	count := map[string]int{}
	for _, m := range c.Mounts {
		if !m.isPlain() {
			return "the mount at " + m.Destination
		}
		count[m.Destination]++
	}
	if count["/dev"] != 1 || count["/proc"] > 1 {
		return "a container that has no tmpfs at /dev, or a second mount there or at /proc"
	}
	for _, device := range c.Devices {
		// Devices are made with /dev, so a later mount would hide them.
		hidden := slices.ContainsFunc(c.Mounts, func(m *Mount) bool {
			return m.Destination != "/dev" && strings.HasPrefix(device.Path, m.Destination+"/")
		})
		if hidden || !strings.HasPrefix(device.Path, "/dev/") || path.Clean(device.Path) != device.Path {
			return "the device at " + device.Path
		}
	}
	return ""
}

// isPlain reports whether the fast engine can make m.
func (m *Mount) isPlain() bool {
	const bindFlags = unix.MS_BIND | unix.MS_REC | Restrictions | AtimeModes
	switch {
	case m.extended || m.IDMapped && !m.IsBind() || m.Flags&unix.MS_REMOUNT != 0 || strings.Contains(m.Destination, ".."):
		return false
	case strings.HasPrefix(m.Destination+"/", "/proc/") || m.Type == "proc":
		return m.Destination == "/proc" && m.Type == "proc" && m.Recursive == nil
	case m.Destination == "/dev" && m.Type != "tmpfs":
		return false
	case m.IsBind():
		return m.Flags&^bindFlags == 0 && m.ClearedFlags&^Restrictions == 0
	case m.Type == "cgroup":
		return m.Recursive == nil && m.Data == ""
	default:
		return m.Recursive == nil && slices.Contains([]string{"tmpfs", "sysfs", "devpts", "mqueue"}, m.Type)
	}
}
