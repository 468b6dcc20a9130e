package manifest

// Unisolated describes a run in which apps are plain processes.
type Unisolated struct {
	// IsOwnRoot, if set, reports whether an image stands for the filesystem that podinit runs in.
	IsOwnRoot func(image string) bool
}

// WithoutIsolation readies a loaded pod for such a run, in place of UseImages.
// After it an empty WorkingDir is podinit's own. The error is a Problems that
// lists each field that needs isolation.
func (p *Pod) WithoutIsolation(u Unisolated) error {
	v := &validator{findings: &findings{}, pod: p}
	v.checkUnisolated(&u)
	if len(v.errors) > 0 {
		return v.errors.sorted()
	}
	images := map[string]*Image{}
	for _, app := range p.Apps {
		images[app.Image] = &Image{Name: app.Image}
	}
	if err := p.UseImages(images); err != nil {
		return err
	}
	for _, app := range p.Apps {
		if app.WorkingDir == "/" && !app.at.field("workingDir").written() {
			app.WorkingDir, app.CreateWorkingDir = "", false
		}
	}
	return nil
}

const (
	onTheContainer = "set it on the container that podinit runs in"
	mountInstead   = "mount it in the container that podinit runs in"
)

func (v *validator) needsIsolation(when bool, at place, advice string) {
	if when {
		v.errorf(at, "needs isolation, and --isolation is none; %s", advice)
	}
}

// checkUnisolated does nothing for nil. It follows the defaults, so where one of
// those is isolation, it asks what was written.
func (v *validator) checkUnisolated(u *Unisolated) {
	if u == nil {
		return
	}
	p, at := v.pod, v.pod.at
	refuse := func(when bool, field string) { v.needsIsolation(when, at.field(field), onTheContainer) }
	refuse(p.Hostname != "" && at.field("hostname").written(), "hostname")
	refuse(len(p.HostAliases) > 0, "hostAliases")
	refuse(p.DNSConfig != nil, "dnsConfig")
	refuse(p.Resources != Resources{}, "resources")
	sharing := at.field("shareProcessNamespace")
	v.needsIsolation(
		p.ShareProcessNamespace != nil && !*p.ShareProcessNamespace && sharing.written(),
		sharing,
		"remove it",
	)
	v.needsIsolation(len(p.SecurityContext.Sysctls) > 0, at.field("securityContext").field("sysctls"), onTheContainer)
	v.checkUnfiltered(at, p.SecurityContext.SeccompProfile)
	for i := range p.Volumes {
		v.needsIsolation(true, at.field("volumes").index(i), mountInstead)
	}
	for _, app := range p.Apps {
		v.needsIsolation(app.Image != "" && (u.IsOwnRoot == nil || !u.IsOwnRoot(app.Image)), app.at.field("image"),
			"if its files are the ones that podinit runs in, say so with --image '*=/'")
		v.checkUnisolatedApp(app)
	}
}

func (v *validator) checkUnisolatedApp(a *App) {
	v.needsIsolation(
		a.Rootfs != "" && a.Rootfs != "/",
		a.at.field("rootfs", "bundle"),
		"remove it, and the app sees the files that podinit runs in",
	)
	v.needsIsolation(len(a.VolumeMounts) > 0, a.at.field("volumeMounts"), mountInstead)
	v.needsIsolation(a.Resources != Resources{}, a.at.field("resources"), onTheContainer)
	v.needsIsolation(
		a.TerminationMessagePath != "/dev/termination-log",
		a.at.field("terminationMessagePath"),
		"have the app write to $PODINIT_TERMINATION_LOG",
	)
	for _, variable := range a.Env {
		v.needsIsolation(
			variable.StatusField != "",
			a.at.field("env"),
			"set "+variable.Name+" on the container that podinit runs in, whose address it cannot know",
		)
	}
	for i, port := range a.Ports {
		v.needsIsolation(
			port.HostPort != 0 && port.HostPort != port.ContainerPort,
			a.at.field("ports").index(i).field("hostPort"),
			"publish the port of the container that podinit runs in",
		)
		v.needsIsolation(
			port.HostIP != "",
			a.at.field("ports").index(i).field("hostIP"),
			"have the app listen on that address",
		)
	}
	s, at := &a.SecurityContext, a.at.field("securityContext")
	refuse := func(when bool, field string) { v.needsIsolation(when, at.field(field), onTheContainer) }
	refuse(s.ReadOnlyRootFilesystem, "readOnlyRootFilesystem")
	refuse(s.Privileged, "privileged")
	refuse(len(s.Capabilities.Add)+len(s.Capabilities.Drop) > 0, "capabilities")
	refuse(len(s.AmbientCapabilities) > 0, "ambientCapabilities")
	refuse(s.MaskedPaths != nil && len(*s.MaskedPaths) > 0, "maskedPaths")
	refuse(s.ReadonlyPaths != nil && len(*s.ReadonlyPaths) > 0, "readonlyPaths")
	if s.SeccompProfile != v.pod.SecurityContext.SeccompProfile {
		v.checkUnfiltered(a.at, s.SeccompProfile)
	}
}

func (v *validator) checkUnfiltered(owner place, profile *SeccompProfile) {
	at := owner.field("securityContext").field("seccompProfile")
	v.needsIsolation(
		profile != nil && profile.Type != Unconfined && (at.written() || profile.Type != RuntimeDefault),
		at,
		onTheContainer,
	)
}
