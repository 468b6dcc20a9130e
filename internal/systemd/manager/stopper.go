package manager

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"podinit/internal/systemd"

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

// hostServices are what a pod may use until it has stopped.
var hostServices = []string{
	"basic.target", "local-fs.target", "remote-fs.target",
	"network.target", "network-online.target", "nss-lookup.target",
}

// orderStop starts a stopper for the unit that the launcher is in. order relates it to other units.
func (m *manager) orderStop(ctx context.Context, name string, p placement, order []sd.Property) error {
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
	return m.startStopper(ctx, stopper, unitOf(m.launcher.Pid), order)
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

// startStopper starts a stopper for a cgroup. It does not wait,
// since what the stopper comes after may still be starting.
func (m *manager) startStopper(ctx context.Context, name, cgroup string, order []sd.Property) error {
	stop := sd.PropExecStart([]string{"/bin/sh", "-s", cgroupDir(cgroup), m.launcher.Name}, false)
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
		return fmt.Errorf("%w: start %s: %w", systemd.ErrNoStopper, name, err)
	}
	return nil
}
