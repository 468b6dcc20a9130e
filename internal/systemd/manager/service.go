package manager

import (
	"context"
	"slices"

	"podinit/internal/systemd"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// ServiceState answers systemd.ServiceState.
func ServiceState(launcher systemd.Launcher) (state systemd.ServiceReply, _ error) {
	// Only the manager that started the service knows it by this name.
	path := dbus.ObjectPath(managerPath + "/unit/" + sd.PathBusEscape(systemd.InvocationID()))
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	// A service of the system's that has User= can reach its manager only through the bus.
	for _, dial := range []func(context.Context, int) (*dbus.Conn, error){dialManager, dialSystemBus} {
		bus, err := dial(ctx, launcher.UID)
		if err != nil {
			continue
		}
		service := bus.Object(busName, path)
		var mainPid uint32
		err = service.StoreProperty(busName+".Service.MainPID", &mainPid)
		state.IsMain = int(mainPid) == launcher.Pid
		state.Stopping = state.IsMain && hasStopJob(bus, service)
		_ = bus.Close()
		if err == nil {
			break
		}
	}
	return state, nil
}

func dialSystemBus(ctx context.Context, uid int) (*dbus.Conn, error) {
	bus, err := dialSocket(ctx, "/run/dbus/system_bus_socket", uid)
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
