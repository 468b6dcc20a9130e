package oci

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/task"
)

// grantedCapabilities applies ALL before single names, and drop after add.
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

func checkPrivilege(pod *manifest.Pod) error {
	needed := task.Capabilities(1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_MKNOD | 1<<unix.CAP_KILL |
		1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER)
	if !pod.HostNetwork {
		needed |= 1 << unix.CAP_NET_ADMIN
	}
	held := task.HeldCapabilities()
	if missing := needed &^ held; missing != 0 {
		return fmt.Errorf(
			"making a pod needs %s, which podinit lacks; run it on the host or in a privileged container, or use --isolation none",
			missing,
		)
	}
	var errs []error
	for _, app := range pod.Apps {
		if missing := grantedCapabilities(&app.SecurityContext, held) &^ held; missing != 0 {
			errs = append(
				errs,
				fmt.Errorf(
					"app %q: securityContext.capabilities: podinit itself lacks %s; give it to podinit, or drop it from the app",
					app.Name,
					missing,
				),
			)
		}
	}
	return errors.Join(errs...)
}

// MayIsolate reports whether this process has the capability to make namespaces.
func MayIsolate() bool { return task.HeldCapabilities()&(1<<unix.CAP_SYS_ADMIN) != 0 }
