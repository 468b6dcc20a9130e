package manager

import (
	"cmp"
	"context"
	"path"
	"strings"

	"podinit/internal/systemd"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"
)

// delegates asks whether a unit has Delegate=yes. A user's manager, as of systemd 252, does not mark such a unit.
func (m *manager) delegates(ctx context.Context, cgroup string) bool {
	_, name := m.locate(cgroup)
	if name != path.Base(cgroup) || unix.Access(cgroupDir(cgroup), unix.W_OK) != nil {
		return false
	}
	setting, err := m.GetUnitTypePropertyContext(ctx, name, kindOf(name), "Delegate")
	return err == nil && setting.Value.Value() == true
}

// kindOf returns the D-Bus interface of a service or a scope.
func kindOf(unit string) string {
	if path.Ext(unit) == ".scope" {
		return "Scope"
	}
	return "Service"
}

// useUnit is Delegate for a launcher that was started in a delegated unit, whose
// cgroup is given. If it was alone there, the unit is taken to be the pod's own.
func useUnit(ctx context.Context, m *manager, cgroup string, alone bool, p placement) error {
	// A unit whose manager is out of reach, and so nil, is stopped as its own settings say.
	if alone && m != nil {
		if left, err := m.adaptToUnit(ctx, cgroup, p); left || err != nil {
			return err
		}
	}
	if p.Slice != "" && !strings.Contains(cgroup, "/"+p.Slice+"/") {
		return systemd.ErrOtherSlice
	}
	return nil
}

// adaptToUnit sees to it that the unit's stop lets the pod stop in order. It
// reports whether the launcher has had to leave the unit.
func (m *manager) adaptToUnit(ctx context.Context, cgroup string, p placement) (left bool, err error) {
	slice, name := m.locate(cgroup)
	if name != path.Base(cgroup) {
		return false, nil
	}
	settings, _ := m.GetUnitTypePropertiesContext(ctx, name, kindOf(name))
	stopCommands, _ := settings["ExecStop"].([][]any)
	switch {
	case p.Detached && settings["RemainAfterExit"] == true:
		// When such a service's main process exits, systemd removes each empty cgroup
		// below it, and so those that the apps are about to start in.
		s := scope{placement: p, name: m.privateScopeName(), slice: cmp.Or(p.Slice, slice)}
		s.limits = p.limitsLeft(m.sliceCgroup(s.slice))
		s.order = []sd.Property{property("PartOf", []string{name}), sd.PropAfter(name)}
		if len(stopCommands) > 0 {
			s.order[1] = sd.PropBefore(name)
		}
		return true, m.startScope(ctx, s)
	case len(stopCommands) == 0 && (p.Detached || settings["KillMode"] == "control-group"):
		return false, m.orderStop(ctx, name, p, nil)
	default:
		// The unit says how its pod is to be stopped.
		return false, nil
	}
}
