package manifest

import "podinit/internal/document"

// Unisolated describes a run in which apps are plain processes.
type Unisolated struct {
	// IsOwnRoot, if set, reports whether an image stands for the filesystem that podinit runs in.
	IsOwnRoot func(image string) bool
}

// WithoutIsolation readies a loaded pod for such a run, in place of UseImages.
// After it an empty WorkingDir is podinit's own. The error is a Problems that
// lists each field that needs isolation.
func (p *Pod) WithoutIsolation(u Unisolated) error {
	v := &validator{Findings: &document.Findings{}, pod: p}
	v.checkUnisolated(&u)
	if len(v.Errors) > 0 {
		return v.Errors.Sorted()
	}
	images := map[string]*Image{}
	for _, app := range p.Apps {
		images[app.Image] = &Image{Name: app.Image}
	}
	if err := p.UseImages(images); err != nil {
		return err
	}
	for _, app := range p.Apps {
		if app.WorkingDir == "/" && !app.at.Field("workingDir").Written() {
			app.WorkingDir, app.CreateWorkingDir = "", false
		}
	}
	return nil
}

const (
	onTheContainer = "set it on the container that podinit runs in"
	mountInstead   = "mount it in the container that podinit runs in"
)

func (v *validator) needsIsolation(when bool, at document.Place, advice string) {
	if when {
		v.Errorf(at, "needs isolation, and --isolation is none; %s", advice)
	}
}

// checkUnisolated refuses each field that needs isolation, unless u is nil. It follows the defaults, so where one of
// those is isolation, it asks what was written.
func (v *validator) checkUnisolated(u *Unisolated) {
	if u == nil {
		return
	}
	p, at := v.pod, v.pod.at
	refuse := func(when bool, field string) { v.needsIsolation(when, at.Field(field), onTheContainer) }
	refuse(p.Hostname != "" && at.Field("hostname").Written(), "hostname")
	refuse(len(p.HostAliases) > 0, "hostAliases")
	refuse(p.DNSConfig != nil, "dnsConfig")
	refuse(p.Resources != Resources{}, "resources")
	sharing := at.Field("shareProcessNamespace")
	v.needsIsolation(p.ShareProcessNamespace != nil && !*p.ShareProcessNamespace && sharing.Written(), sharing,
		"remove it")
	v.needsIsolation(len(p.SecurityContext.Sysctls) > 0, at.Field("securityContext").Field("sysctls"), onTheContainer)
	refuse(p.HasOwnUsers(), "hostUsers")
	v.checkUnlabelled(at, p.SecurityContext.AppArmorProfile, p.SecurityContext.SELinuxOptions)
	v.checkUnfiltered(at, p.SecurityContext.SeccompProfile)
	for i := range p.Volumes {
		v.needsIsolation(true, at.Field("volumes").Index(i), mountInstead)
	}
	for _, app := range p.Apps {
		v.needsIsolation(app.Image != "" && (u.IsOwnRoot == nil || !u.IsOwnRoot(app.Image)), app.at.Field("image"),
			"if its files are the ones that podinit runs in, say so with --image '*=/'")
		v.checkUnisolatedApp(app)
	}
}

// checkUnisolatedApp refuses each field of an app that needs isolation.
func (v *validator) checkUnisolatedApp(a *App) {
	v.needsIsolation(a.Rootfs != "" && a.Rootfs != "/", a.at.FirstOf("rootfs", "bundle"),
		"remove it, and the app sees the files that podinit runs in")
	v.needsIsolation(len(a.VolumeMounts) > 0, a.at.Field("volumeMounts"), mountInstead)
	v.needsIsolation(len(a.Devices) > 0, a.at.Field("devices"), onTheContainer)
	v.needsIsolation(a.Resources != Resources{}, a.at.Field("resources"), onTheContainer)
	v.needsIsolation(a.TerminationMessagePath != "/dev/termination-log", a.at.Field("terminationMessagePath"),
		"have the app write to $PODINIT_TERMINATION_LOG")
	for _, variable := range a.Env {
		v.needsIsolation(variable.StatusField != "", a.at.Field("env"),
			"set "+variable.Name+" on the container that podinit runs in, whose address it cannot know")
	}
	for i, port := range a.Ports {
		v.needsIsolation(port.HostPort != 0 && port.HostPort != port.ContainerPort,
			a.at.Field("ports").Index(i).Field("hostPort"), "publish the port of the container that podinit runs in")
		v.needsIsolation(port.HostIP != "", a.at.Field("ports").Index(i).Field("hostIP"),
			"have the app listen on that address")
	}
	s, at := &a.SecurityContext, a.at.Field("securityContext")
	refuse := func(when bool, field string) { v.needsIsolation(when, at.Field(field), onTheContainer) }
	refuse(s.ReadOnlyRootFilesystem, "readOnlyRootFilesystem")
	refuse(s.Privileged, "privileged")
	refuse(len(s.Capabilities.Add)+len(s.Capabilities.Drop) > 0, "capabilities")
	refuse(len(s.AmbientCapabilities) > 0, "ambientCapabilities")
	refuse(s.MaskedPaths != nil && len(*s.MaskedPaths) > 0, "maskedPaths")
	refuse(s.ReadonlyPaths != nil && len(*s.ReadonlyPaths) > 0, "readonlyPaths")
	v.checkUnlabelled(a.at, s.AppArmorProfile, s.SELinuxOptions)
	if s.SeccompProfile != v.pod.SecurityContext.SeccompProfile {
		v.checkUnfiltered(a.at, s.SeccompProfile)
	}
}

func (v *validator) checkUnfiltered(owner document.Place, profile *SeccompProfile) {
	at := owner.Field("securityContext").Field("seccompProfile")
	v.needsIsolation(profile != nil && profile.Type != Unconfined && (at.Written() || profile.Type != RuntimeDefault),
		at, onTheContainer)
}
