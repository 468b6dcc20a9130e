package systemd

import (
	"context"
	"os"
	"slices"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// ServiceState reports whether this is the main process of a service, and if so
// whether systemd has been asked to stop or restart that.
func ServiceState() (isMain, stopping bool) {
	invocation := os.Getenv("INVOCATION_ID")
	if invocation == "" {
		return false, false
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	// A service of the system's that has User= can reach its manager only through the bus.
	for _, open := range []func(context.Context) (*dbus.Conn, error){dial, dialSystemBus} {
		bus, err := open(ctx)
		if err != nil {
			continue
		}
		// Only the manager that started the service knows it by this name.
		service := bus.Object(busName, dbus.ObjectPath(managerPath+"/unit/"+sd.PathBusEscape(invocation)))
		var mainPid uint32
		err = service.StoreProperty(busName+".Service.MainPID", &mainPid)
		isMain = int(mainPid) == os.Getpid()
		stopping = isMain && hasStopJob(bus, service)
		_ = bus.Close()
		if err == nil {
			break
		}
	}
	return isMain, stopping
}

func dialSystemBus(ctx context.Context) (*dbus.Conn, error) {
	bus, err := dialSocket(ctx, "/run/dbus/system_bus_socket")
	if err != nil {
		return nil, err
	}
	if err := bus.Hello(); err != nil {
		_ = bus.Close()
		return nil, err
	}
	return bus, nil
}

func hasStopJob(bus *dbus.Conn, unit dbus.BusObject) bool {
	var job struct {
		ID   uint32
		Path dbus.ObjectPath
	}
	if unit.StoreProperty(busName+".Unit.Job", &job) != nil || job.ID == 0 {
		return false
	}
	var kind string
	_ = bus.Object(busName, job.Path).StoreProperty(busName+".Job.JobType", &kind)
	return slices.Contains([]string{"stop", "restart", "try-restart"}, kind)
}
