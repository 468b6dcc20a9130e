package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"podinit/internal/systemd"
	"podinit/stage0"
)

// takeScope keeps pods out of the cgroups that systemd manages.
func takeScope(c *cli.Context) error {
	if !systemd.Booted() {
		return nil
	}
	config, err := loadConfig(c)
	if err != nil || config.confinement.CgroupParent != "" {
		return err
	}
	switch err := systemd.Delegate(config.slice); {
	case err == nil:
	case errors.Is(err, systemd.ErrOtherSlice):
		_, _ = fmt.Fprintf(c.App.ErrWriter, "podinit: warning: the operator's cgroupParent %s is not applied: %v\n", config.slice, err)
	case config.slice != "":
		return fmt.Errorf("the operator's cgroupParent %s: %w", config.slice, err)
	case os.Geteuid() != 0 && errors.Is(err, systemd.ErrNoManager):
		// Such a user has no cgroups, and is told so if the pod asks for a limit.
	default:
		_, _ = fmt.Fprintf(c.App.ErrWriter, "podinit: warning: the pod gets no scope of its own: %v\n", err)
	}
	return nil
}

// notifyWhenReady tells systemd of the pod, if it asked to be told.
func notifyWhenReady(root, name string) {
	if !systemd.Listening() {
		return
	}
	go func() {
		pods, _ := stage0.Pods(root)
		i := slices.IndexFunc(pods, func(p *stage0.Pod) bool { return p.Name == name })
		if i < 0 {
			return
		}
		systemd.Status("waiting for pod " + name + " to be ready")
		if pod, err := pods[i].Wait("", "ready", 0); err == nil && pod.Status.Ready() {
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
