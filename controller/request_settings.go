package controller

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/config"
)

// runSettings returns the settings that only `run` can give, and that never change.
func (r *Request) runSettings() (Settings, error) {
	settings := Settings{Attached: !r.Detach, Remove: r.Remove}
	var resultErr, eventsErr, logErr error
	settings.Result, resultErr = r.outputPath("result", r.Result)
	settings.Events, eventsErr = r.outputPath("events", r.Events)
	settings.TerminationLog, logErr = r.outputPath("termination-log", r.TerminationLog)
	return settings, errors.Join(resultErr, eventsErr, logErr)
}

// outputPath returns the name by which the controller can open a report file.
func (r *Request) outputPath(flag, name string) (string, error) {
	switch {
	case name == "" || !r.Detach:
		return name, nil
	case name == "-" || name == "/dev/stdout" || name == "/dev/stderr":
		return "", fmt.Errorf("--%s: a detached workload has no stdout or stderr; name a file", flag)
	case strings.HasPrefix(name, "/dev/fd/") || strings.HasPrefix(name, "/proc/self/"):
		return "", fmt.Errorf("--%s: a detached workload inherits no descriptor; name a file or a FIFO", flag)
	default:
		return filepath.Abs(name)
	}
}

// readSettings puts what the request gives into settings, and returns the operator's file that they name.
// It refuses a request that no workload can meet. It may replace the sample.
func (r *Request) readSettings(settings *Settings) (operator config.Config, err error) {
	if r.Config != "" {
		if settings.Config, err = lastingConfigPath(r.Config); err != nil {
			return operator, err
		}
	}
	if operator, err = config.Load(settings.Config); err != nil {
		return operator, err
	}
	if r.Engine != "" {
		settings.Engine = r.Engine
	}
	if r.NetworkGiven || !settings.NetworkByFlag {
		settings.Network, settings.NetworkByFlag = r.Network.Name, r.Network.ByFlag
	}
	// A stored network, or a stored operator's file, may overrule the manifest's hostNetwork.
	network := stage0.NetworkChoice{Name: settings.Network, ByFlag: settings.NetworkByFlag}
	network = network.For(r.Sample, r.Root)
	if network.Name == "" && stage0.IsShared(operator.Network.Name) {
		network = network.Shared()
	}
	settings.Network = network.Name
	hostNetwork := network.HostNetwork(operator.Network.Name)
	if !reflect.DeepEqual(hostNetwork, r.Manifest.HostNetwork) {
		r.Manifest.HostNetwork = hostNetwork
		if err := r.compile(); err != nil {
			return operator, err
		}
	}
	if traitsOf(r.Sample.Workload()).hasProxy {
		settings.KindSettings = KindSettings(operator.Serving)
	}
	return operator, errors.Join(r.refuseFlags(), r.Root.CheckClaimsLast(r.Sample), r.readPorts(settings))
}

// refuseFlags names the flags that make sense only for a lone pod.
func (r *Request) refuseFlags() (errs error) {
	w := r.Sample.Workload()
	refuse := func(flag string, given bool, why string) {
		if given {
			errs = errors.Join(errs, fmt.Errorf("--%s: cannot be used with a %s, %s", flag, w.Kind, why))
		}
	}
	refuse("interactive", r.Interactive, "whose pods have no stdin")
	refuse("tty", r.TTY, "whose pods have no terminal")
	refuse("hold", r.Manifest.Hold, "which waits for a failed pod to end")
	refuse("timeout", r.Manifest.Timeout != nil && !traitsOf(w).runsToCompletion,
		"which has no end; `podinit rollout status --timeout` bounds a wait for it")
	return errs
}

// readPorts replaces the published ports in settings, if the request gives any.
func (r *Request) readPorts(settings *Settings) (errs error) {
	if len(r.Publish) > 0 {
		settings.Publish = nil
	}
	for _, port := range r.Publish {
		given := manifest.Published{
			HostIP:   port.HostIP,
			HostPort: port.HostPort,
			Protocol: port.Protocol,
			Target:   manifest.PortRef(strconv.Itoa(port.ContainerPort)),
		}
		if slices.ContainsFunc(settings.Publish, hasAddress(given.Address())) {
			errs = errors.Join(errs, fmt.Errorf("--publish: %s is given twice", given.Address()))
		}
		settings.Publish = append(settings.Publish, given)
	}
	if r.Sample.HostNetwork && len(settings.Publish) > 0 {
		err := errors.New("--publish: the pods are on the host's network, so their ports are the host's already")
		errs = errors.Join(errs, err)
	}
	return errs
}

func hasAddress(address string) func(manifest.Published) bool {
	return func(port manifest.Published) bool { return port.Address() == address }
}

// lastingConfigPath returns a path at which the controller can read the operator's file
// again for each pod. A pipe would be empty by then, and an empty file has no rules.
func lastingConfigPath(name string) (string, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		// The attempt to read it says what is wrong.
		return path, nil
	}
	// A descriptor's name, such as /dev/stdin, means another file in the controller.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_MAGICLINKS,
	})
	if err == nil {
		_ = unix.Close(fd)
	}
	if errors.Is(err, unix.ELOOP) || !info.Mode().IsRegular() {
		return "", fmt.Errorf("--config: a workload reads %s again for each pod, so it must be a regular file", name)
	}
	return path, nil
}
