package oci

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/task"
)

// grantedCapabilities returns an app's bounding set. ALL applies before single names, and drop after add.
func grantedCapabilities(context *manifest.SecurityContext, held task.Capabilities) task.Capabilities {
	add, drop := context.Capabilities.Add, context.Capabilities.Drop
	set := task.CapabilitiesOf(manifest.DefaultCapabilities())
	switch {
	case context.Privileged:
		return held
	case slices.Contains(drop, manifest.AllCapabilities):
		set = 0
	case slices.Contains(add, manifest.AllCapabilities):
		set = held
	}
	return (set | task.CapabilitiesOf(add)) &^ task.CapabilitiesOf(drop)
}

// ErrCannotIsolate marks an error of a podinit that lacks the capabilities to make a pod. Its text is the advice.
var ErrCannotIsolate = errors.New("run it on the host or in a privileged container, or use --isolation none")

// checkPrivilege refuses a pod if podinit lacks a capability that it needs to make the pod, or that an app
// is to get.
func checkPrivilege(pod *manifest.Pod) error {
	needed := task.CapabilitiesOf([]string{
		"SYS_ADMIN", "SYS_CHROOT", "MKNOD", "KILL", "SETUID", "SETGID", "SETPCAP", "CHOWN", "DAC_OVERRIDE", "FOWNER",
	})
	if !pod.HostNetwork {
		needed |= 1 << unix.CAP_NET_ADMIN
	}
	held := task.HeldCapabilities()
	if missing := needed &^ held; missing != 0 {
		return fmt.Errorf("making a pod needs %s, which podinit lacks; %w", missing, ErrCannotIsolate)
	}
	var errs []error
	for _, app := range pod.Apps {
		if missing := grantedCapabilities(&app.SecurityContext, held) &^ held; missing != 0 {
			errs = append(errs, fmt.Errorf("app %q: securityContext.capabilities: podinit itself lacks %s; "+
				"give it to podinit, or drop it from the app", app.Name, missing))
		}
	}
	return errors.Join(errs...)
}

// MayIsolate reports whether this process has the capability to make namespaces.
func MayIsolate() bool { return task.HeldCapabilities()&(1<<unix.CAP_SYS_ADMIN) != 0 }
