package systemd

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/unit"
)

// To stop a scope, systemd sends TERM to all of its processes at once. A stopper
// is a service with no process, ordered so that systemd stops it before the
// scope. Its ExecStop has the pods stop themselves, and waits for them.
//
// That is a shell script, and not podinit: by then the binary may have been
// removed, or another user may have put a program at its path.

//go:embed stopper.sh
var stopperScript []byte

// ErrNoStopper means that this process has its scope, but systemd will stop all of that at once.
var ErrNoStopper = errors.New("at shutdown the pod's apps will not stop in order")

// hostServices are what a pod may use until it has stopped.
var hostServices = []string{
	"basic.target", "local-fs.target", "remote-fs.target",
	"network.target", "network-online.target", "nss-lookup.target",
}

// orderStop starts a stopper for the unit that this process is in. order relates it to other units.
func (m *manager) orderStop(ctx context.Context, name string, p Placement, order []sd.Property) error {
	order = append(order, sd.PropBindsTo(name), sd.PropAfter(name))
	if p.Detached {
		order = append(order, sd.PropAfter(hostServices...))
	}
	if p.Cgroup != "" {
		if err := m.orderStopOfCgroup(ctx, p.Cgroup); err != nil {
			return err
		}
		// A controller must stop before its pods do, or it would replace them.
		order = append(order, sd.PropAfter(cgroupStopperName(p.Cgroup)))
	}
	stopper := "podinit-stop-" + strings.ReplaceAll(strings.TrimPrefix(name, "podinit-"), "@", "_") + ".service"
	return m.startStopper(ctx, stopper, ownUnit(), order)
}

func cgroupStopperName(cgroup string) string {
	return "podinit-stop-" + unit.UnitNamePathEscape(cgroup) + ".service"
}

// orderStopOfCgroup starts a stopper for the pods in a cgroup that is no unit's. It lasts until shutdown.
func (m *manager) orderStopOfCgroup(ctx context.Context, cgroup string) error {
	return m.startStopper(ctx, cgroupStopperName(cgroup), cgroup, []sd.Property{
		sd.PropConflicts("shutdown.target"),
		sd.PropBefore("shutdown.target"),
		sd.PropAfter(hostServices...),
	})
}

// startStopper does not wait, since what the stopper comes after may still be starting.
func (m *manager) startStopper(ctx context.Context, name, cgroup string, order []sd.Property) error {
	stop := sd.PropExecStart([]string{"/bin/sh", "-s", cgroupDir(cgroup), processName()}, false)
	stop.Name = "ExecStop"
	properties := append(order, stop,
		sd.PropDescription("podinit: pods in "+cgroup),
		sd.PropType("oneshot"),
		sd.PropRemainAfterExit(true),
		property("StandardInput", "data"),
		property("StandardInputData", stopperScript),
		// Each PID 1 bounds its own stop.
		property("TimeoutStopUSec", infinity),
		property("DefaultDependencies", false),
		property("CollectMode", "inactive-or-failed"),
	)
	_, err := m.StartTransientUnitContext(ctx, name, "fail", properties, nil)
	if err != nil && !isUnitExists(err) {
		return fmt.Errorf("%w: start %s: %w", ErrNoStopper, name, err)
	}
	return nil
}

// processName is what /proc will call this process. Without root, it is about to execute itself again.
func processName() string {
	const longest = 15
	if self, err := os.Executable(); err == nil && os.Geteuid() != 0 {
		name := filepath.Base(self)
		return name[:min(len(name), longest)]
	}
	name, _ := os.ReadFile("/proc/self/comm")
	return strings.TrimSuffix(string(name), "\n")
}
