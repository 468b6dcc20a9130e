package oci

import (
	"errors"
	"fmt"
	"slices"

	"podinit/manifest"
	"podinit/oci/internal/apparmor"
	"podinit/oci/internal/task"
)

// defaultAppArmor is the profile for the type RuntimeDefault.
const defaultAppArmor = "podinit-default"

// defaultAppArmorText backs up the app's other confinement. It forbids mounts, the kernel's settings and
// memory, and any reach for a process that has another profile. The flags are for roots and descriptors
// that lie outside the app's mount namespace.
const defaultAppArmorText = `profile ` + defaultAppArmor + ` flags=(attach_disconnected, mediate_deleted) {
  capability,
  file,
  network,
  unix,
  signal (receive),
  signal (send) peer=` + defaultAppArmor + `,
  ptrace (readby, tracedby),
  ptrace (read, trace) peer=` + defaultAppArmor + `,
  deny mount,
  deny /proc/{kcore,kmem,mem,sysrq-trigger} rw,
  deny /proc/{acpi,bus,fs,irq,scsi}/** w,
  deny /proc/sys/{abi,debug,dev,fs,kernel,vm}/** w,
  deny /sys/{block,bus,class,dev,devices,kernel,module,power}/** w,
  deny /sys/{firmware,kernel/security}/** rw,
}
`

// appArmorProfile names the profile of an app's processes, or is empty. As under containerd, a privileged app
// escapes the default one.
func appArmorProfile(app *manifest.App) string {
	switch choice := app.SecurityContext.AppArmorProfile; {
	case !choice.Confines():
		return ""
	case choice.Type == manifest.AppArmorLocalhost:
		return choice.LocalhostProfile
	case app.SecurityContext.Privileged:
		return ""
	default:
		return defaultAppArmor
	}
}

// checkAppArmor refuses a pod whose profiles this host would not enforce.
func checkAppArmor(pod *manifest.Pod) (errs error) {
	for _, app := range pod.Apps {
		profile, problem := appArmorProfile(app), ""
		if profile == "" {
			continue
		}
		switch loaded, known := apparmor.IsLoaded(profile); {
		case !task.HasAppArmor():
			problem = "this host has no AppArmor; remove the field, or set `type: Unconfined`"
		case loaded || !known:
		case profile != defaultAppArmor:
			problem = "the host has not loaded the profile " + profile + "; load it with apparmor_parser"
		case rootless():
			problem = "only the real root can load the profile " + profile + "; run such a pod once with sudo"
		}
		if problem != "" {
			errs = errors.Join(errs, fmt.Errorf("app %q: appArmorProfile: %s", app.Name, problem))
		}
	}
	return errs
}

// loadDefaultAppArmor loads that profile if the pod needs it. One of its name that the host has loaded stays.
func loadDefaultAppArmor(pod *manifest.Pod) error {
	if !slices.ContainsFunc(pod.Apps, func(app *manifest.App) bool { return appArmorProfile(app) == defaultAppArmor }) {
		return nil
	}
	if loaded, _ := apparmor.IsLoaded(defaultAppArmor); loaded || rootless() {
		return nil
	}
	if err := apparmor.Load(defaultAppArmorText); err != nil {
		return fmt.Errorf("appArmorProfile: load %s: %w", defaultAppArmor, err)
	}
	return nil
}
