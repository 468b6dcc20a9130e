// Package systemd keeps podinit within the rules of a host that systemd runs.
package systemd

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
	"golang.org/x/sys/unix"

	"podinit/internal/rootless"
)

const (
	busName     = "org.freedesktop.systemd1"
	managerPath = "/org/freedesktop/systemd1"
	// callTimeout is systemd's own for a call.
	callTimeout = 25 * time.Second
)

// Booted reports whether systemd runs this host.
func Booted() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// ErrNoManager means that no systemd serves this user.
var ErrNoManager = errors.New("systemd cannot be reached")

// A manager is a connection to the systemd of this user, or for root to the system's.
type manager struct {
	*sd.Conn
	// cgroup holds all of the manager's units.
	cgroup string
	// defaultTasks is the TasksMax of a unit that states none.
	defaultTasks uint64
}

func connect(ctx context.Context) (*manager, error) {
	var bus *dbus.Conn
	conn, err := sd.NewConnection(func() (_ *dbus.Conn, err error) {
		bus, err = dial(ctx)
		return bus, err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoManager, err)
	}
	m := &manager{Conn: conn}
	object := bus.Object(busName, managerPath)
	err = errors.Join(
		object.StoreProperty(busName+".Manager.ControlGroup", &m.cgroup),
		object.StoreProperty(busName+".Manager.DefaultTasksMax", &m.defaultTasks),
	)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("%w: %w", ErrNoManager, err)
	}
	return m, nil
}

// dial goes straight to the user's manager, so that no message bus is needed.
func dial(ctx context.Context) (*dbus.Conn, error) {
	uid, dir := strconv.Itoa(rootless.UID()), "/run"
	if uid != "0" {
		dir = cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+uid)
	}
	return dialSocket(ctx, dir+"/systemd/private")
}

func dialSocket(ctx context.Context, socket string) (*dbus.Conn, error) {
	conn, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(socket), dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(rootless.UID()))}); err != nil {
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
