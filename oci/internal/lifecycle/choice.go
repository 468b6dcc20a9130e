package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
	runcseccomp "github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/oci"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/seccomp"
)

// chooseEngine gives the fast engine only what it is known to enforce in full.
func (b *creation) chooseEngine(wanted oci.Engine) (err error) {
	obstacle := cmp.Or(
		hostObstacle(b.config),
		processObstacle(b.process),
		linuxObstacle(b.spec.Linux),
		mountObstacle(b.config),
	)
	if b.filter, err = seccomp.Compile(b.spec.Linux.Seccomp); errors.Is(err, seccomp.ErrNeedsLibcontainer) {
		obstacle = "a listener in linux.seccomp"
	} else if err != nil {
		return err
	}
	switch {
	case obstacle != "" && wanted == oci.Fast:
		return fmt.Errorf("the fast engine cannot do %s; leave out --engine", obstacle)
	case obstacle == "" && wanted != oci.Libcontainer:
		logrus.Debug("engine: fast")
		b.engine = oci.Fast
		return nil
	case b.spec.Linux.Seccomp != nil && !runcseccomp.Enabled:
		return fmt.Errorf(
			"linux.seccomp with %s needs libseccomp, which this podinit lacks; use one that `make build` writes",
			cmp.Or(obstacle, "--engine libcontainer"),
		)
	}
	logrus.Debugf("engine: libcontainer, for %s", cmp.Or(obstacle, "--engine"))
	b.engine = oci.Libcontainer
	b.config.Seccomp, err = specconv.SetupSeccomp(b.spec.Linux.Seccomp)
	return err
}

func hostObstacle(config *configs.Config) string {
	switch {
	case config.RootlessEUID || config.RootlessCgroups:
		return "a rootless container"
	case config.Cgroups.Systemd:
		return "--systemd-cgroup"
	case config.NoPivotRoot:
		return "--no-pivot"
	}
	if name := kernel.FirstMissing(kernel.FastBundleCalls()); name != "" {
		return "a kernel without " + name
	}
	return ""
}

// firstSetField gives the JSON name of a field of a struct that holds something.
// Callers clear the fields that they know, so one that a later specification adds is noticed.
func firstSetField[T any](fields T) string {
	for field, value := range reflect.ValueOf(fields).Fields() {
		isList := value.Kind() == reflect.Slice || value.Kind() == reflect.Map
		if !value.IsZero() && (!isList || value.Len() > 0) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			return name
		}
	}
	return ""
}

func processObstacle(process *specs.Process) string {
	p := *process
	p.Terminal, p.ConsoleSize, p.User, p.Args, p.Env, p.Cwd = false, nil, specs.User{}, nil, nil, ""
	p.Capabilities, p.Rlimits, p.NoNewPrivileges, p.OOMScoreAdj = nil, nil, false, nil
	p.Scheduler, p.IOPriority, p.ExecCPUAffinity = nil, nil, nil
	if field := firstSetField(p); field != "" {
		return "process." + field
	}
	return ""
}

func linuxObstacle(linux *specs.Linux) string {
	hasOwnMounts := false
	for _, n := range linux.Namespaces {
		switch n.Type {
		case specs.PIDNamespace, specs.NetworkNamespace, specs.IPCNamespace, specs.UTSNamespace:
		case specs.MountNamespace, specs.CgroupNamespace:
			if n.Path != "" {
				return fmt.Sprintf("a %s namespace joined by path", n.Type)
			}
			hasOwnMounts = hasOwnMounts || n.Type == specs.MountNamespace
		default:
			return fmt.Sprintf("a %s namespace", n.Type)
		}
	}
	if !hasOwnMounts {
		return "a container in the caller's mount namespace"
	}
	l := *linux
	l.Namespaces, l.Sysctl, l.Resources, l.CgroupsPath, l.Devices, l.Seccomp = nil, nil, nil, "", nil, nil
	l.RootfsPropagation, l.MaskedPaths, l.ReadonlyPaths = "", nil, nil
	if field := firstSetField(l); field != "" {
		return "linux." + field
	}
	return ""
}

func mountObstacle(config *configs.Config) string {
	count := map[string]int{}
	for _, m := range config.Mounts {
		if !isPlainMount(m) {
			return "the mount at " + m.Destination
		}
		count[m.Destination]++
	}
	if count["/dev"] != 1 || count["/proc"] > 1 {
		return "a container that has no tmpfs at /dev, or a second mount there or at /proc"
	}
	for _, device := range config.Devices {
		// Devices are made with /dev, so a later mount would hide them.
		hidden := slices.ContainsFunc(config.Mounts, func(m *configs.Mount) bool {
			return m.Destination != "/dev" && strings.HasPrefix(device.Path, m.Destination+"/")
		})
		if hidden || !strings.HasPrefix(device.Path, "/dev/") || path.Clean(device.Path) != device.Path {
			return "the device at " + device.Path
		}
	}
	return ""
}

func isPlainMount(m *configs.Mount) bool {
	rest := *m
	rest.Source, rest.Destination, rest.Device, rest.Data = "", "", "", ""
	rest.Flags, rest.ClearedFlags, rest.PropagationFlags, rest.RecAttr = 0, 0, nil, nil
	switch {
	case firstSetField(rest) != "" || m.Flags&unix.MS_REMOUNT != 0 || strings.Contains(m.Destination, ".."):
		return false
	case mount.Within(m.Destination, "/proc") || m.Device == "proc":
		return m.Destination == "/proc" && m.Device == "proc" && m.RecAttr == nil
	case m.Destination == "/dev" && m.Device != "tmpfs":
		return false
	case m.IsBind():
		return m.Flags&^mount.BindFlags == 0 && m.ClearedFlags&^mount.Restrictions == 0
	case m.Device == "cgroup":
		return m.RecAttr == nil && m.Data == ""
	default:
		return m.RecAttr == nil && slices.Contains([]string{"tmpfs", "sysfs", "devpts", "mqueue"}, m.Device)
	}
}
