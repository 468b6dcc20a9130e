package systemd

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"

	sd "github.com/coreos/go-systemd/v22/dbus"
)

// ErrOtherSlice means that this process stays in its own delegated unit.
var ErrOtherSlice = errors.New("podinit stays in its unit; set Slice= there")

// useUnit is Delegate for a process that was started in a delegated unit, whose
// cgroup is given. If it was alone there, the unit is taken to be the pod's own.
func useUnit(ctx context.Context, cgroup string, alone bool, p Placement) error {
	if alone {
		// A unit whose manager is out of reach is stopped as its own settings say.
		if m, err := connect(ctx); err == nil {
			defer m.Close()
			if left, err := m.adaptToUnit(ctx, cgroup, p); left || err != nil {
				return err
			}
		}
	}
	if p.Slice != "" && !strings.Contains(cgroup, "/"+p.Slice+"/") {
		return ErrOtherSlice
	}
	return nil
}

// adaptToUnit sees to it that the unit's stop lets the pod stop in order. It
// reports whether this process has had to leave the unit.
func (m *manager) adaptToUnit(ctx context.Context, cgroup string, p Placement) (left bool, err error) {
	slice, name := m.locate(cgroup)
	if name != path.Base(cgroup) {
		return false, nil
	}
	kind := "Service"
	if path.Ext(name) == ".scope" {
		kind = "Scope"
	}
	settings, _ := m.GetUnitTypePropertiesContext(ctx, name, kind)
	stopCommands, _ := settings["ExecStop"].([][]any)
	switch {
	case p.Detached && settings["RemainAfterExit"] == true:
		// When such a service's main process exits, systemd removes each empty cgroup
		// below it, and so those that the apps are about to start in.
		s := scope{Placement: p, name: privateScopeName(), slice: cmp.Or(p.Slice, slice)}
		s.limits = p.LimitsLeft(m.sliceCgroup(s.slice))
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
