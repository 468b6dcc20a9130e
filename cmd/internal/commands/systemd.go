package commands

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/internal/systemd"
	"podinit/stage0/pods"
)

// takeScope keeps pods out of the cgroups that systemd manages.
func takeScope(c *cli.Context) error {
	if !systemd.Booted() {
		return nil
	}
	config, err := loadConfigToKeep(c)
	if err != nil {
		return err
	}
	placement := systemd.Placement{
		// Every other command that comes here may start a detached controller.
		Detached: c.Command.Name != "run" || c.Bool("detach"),
		Slice:    config.Slice,
		Cgroup:   config.Confinement.CgroupParent,
	}
	warn := func(format string, args ...any) {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "podinit: warning: "+format+"\n", args...)
	}
	if placement.Detached && !systemd.Lingers() {
		warn("detached pods will end at logout, when your last session closes; `loginctl enable-linger` keeps them")
	}
	if placement.Cgroup != "" && os.Geteuid() != 0 {
		// From a scope, this user could not move a process to the operator's cgroup.
		return nil
	}
	switch err := systemd.Delegate(placement); {
	case err == nil:
	case errors.Is(err, systemd.ErrNoStopper):
		warn("%v", err)
	case errors.Is(err, systemd.ErrOtherSlice):
		warn("the operator's cgroupParent %s is not applied: %v", config.Slice, err)
	case config.Slice != "":
		return fmt.Errorf("the operator's cgroupParent %s: %w", config.Slice, err)
	case os.Geteuid() != 0 && errors.Is(err, systemd.ErrNoManager), errors.Is(err, systemd.ErrWouldEscape):
		// Such a user has no cgroups, and is told so if the pod asks for a limit.
	default:
		warn("the pod gets no scope of its own: %v", err)
	}
	return nil
}

// notifyWhenReady tells systemd of the pod, if it asked to be told.
func notifyWhenReady(root, name string) {
	if !systemd.Listening() {
		return
	}
	go func() {
		all, _ := pods.List(root)
		i := slices.IndexFunc(all, func(p *pods.Pod) bool { return p.Name == name })
		if i < 0 {
			return
		}
		systemd.Status("waiting for pod " + name + " to be ready")
		if pod, err := all[i].Wait("", "ready", 0); err == nil && pod.Status.Ready() {
			notifyReady(name)
		} else if err == nil && pod.Status.Held {
			systemd.Status("pod " + name + " has failed, and is held: " + pod.Status.Message)
		}
	}()
}

func notifyReady(name string) {
	systemd.Status("pod " + name + " has started")
	systemd.Ready()
}

// readyNotifier tells systemd of a pod that has no socket to ask. It is nil unless systemd listens.
func readyNotifier(name string) func() {
	if !systemd.Listening() {
		return nil
	}
	return func() { notifyReady(name) }
}

// notifying has a pod that succeeds before it is ever ready count as started.
func notifying(run *cli.Command) *cli.Command {
	action := run.Action
	run.Action = func(c *cli.Context) error {
		err := action(c)
		if systemd.Listening() && errors.Is(err, exitCode(0)) {
			systemd.Ready()
		}
		return err
	}
	return run
}

// serviceExitCode is the code that `run` ends with. An app that dies of the TERM
// that stops it gives 143, which would leave a service failed. So a service's main
// process gives 0 instead, but only if systemd or `podinit stop` asked for the stop.
func serviceExitCode(code int, root, name string) int {
	if code != 128+int(unix.SIGTERM) || !systemd.Booted() {
		return code
	}
	if isMain, stopping := systemd.ServiceState(); stopping || isMain && stoppedOnRequest(root, name) {
		return 0
	}
	return code
}

func stoppedOnRequest(root, name string) bool {
	pod, err := pods.Find(root, name).Status()
	return err == nil && pod.Status.StopRequested
}
