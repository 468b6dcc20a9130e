// Package manager asks systemd, over D-Bus, for what a launcher needs of it. It runs in a
// short-lived child of that launcher, and so starts in the launcher's cgroup.
package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"podinit/internal/systemd"
)

const (
	busName     = "org.freedesktop.systemd1"
	managerPath = "/org/freedesktop/systemd1"
	// callTimeout is systemd's own for a call.
	callTimeout = 25 * time.Second
)

// A manager is a connection to the systemd of this user, or for root to the system's.
type manager struct {
	*sd.Conn
	// launcher is the process that is to be placed.
	launcher systemd.Launcher
	// cgroup holds all of the manager's units.
	cgroup string
	// defaultTasks is the TasksMax of a unit that states none.
	defaultTasks uint64
}

func connect(ctx context.Context, launcher systemd.Launcher) (*manager, error) {
	var bus *dbus.Conn
	conn, err := sd.NewConnection(func() (_ *dbus.Conn, err error) {
		bus, err = dialManager(ctx, launcher.UID)
		return bus, err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", systemd.ErrNoManager, err)
	}
	m := &manager{Conn: conn, launcher: launcher}
	object := bus.Object(busName, managerPath)
	err = errors.Join(
		object.StoreProperty(busName+".Manager.ControlGroup", &m.cgroup),
		object.StoreProperty(busName+".Manager.DefaultTasksMax", &m.defaultTasks),
	)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("%w: %w", systemd.ErrNoManager, err)
	}
	return m, nil
}

// dialManager goes straight to the user's manager, so that no message bus is needed.
func dialManager(ctx context.Context, uid int) (*dbus.Conn, error) {
	dir := "/run"
	if uid != 0 {
		dir = cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(uid))
	}
	return dialSocket(ctx, dir+"/systemd/private", uid)
}

func dialSocket(ctx context.Context, socket string, uid int) (*dbus.Conn, error) {
	conn, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(socket), dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(uid))}); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func property[T any](name string, value T) sd.Property {
	return sd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

func isUnitExists(err error) bool {
	refusal, ok := errors.AsType[dbus.Error](err)
	return ok && refusal.Name == busName+".UnitExists"
}
