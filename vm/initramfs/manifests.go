package initramfs

import (
	"slices"

	"podinit/manifest"
	"podinit/manifest/compose"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
)

// Manifests are what a machine is to run.
type Manifests struct {
	Sources []manifest.Source
	// Folders are the operands that are folders, as absolute paths. Sources has the files in them.
	Folders   []string
	Recursive bool
	Options   manifest.Options
	// Compose is set if the sources are a Compose project's. Its Manifest then stands in for Options.
	Compose *compose.Options
	// Applied, if set, returns the objects that a namespace of the machine has already.
	Applied func(namespace string) []manifest.Object
}

// isApplication reports whether the manifests are more than one pod or workload could be.
func (m *Manifests) isApplication() bool {
	return m.Compose != nil || len(m.Folders) > 0 || m.Applied != nil ||
		m.Options.Workload == "" && loader.IsApplication(m.Sources)
}

// leaveNetworkOpen lets each manifest say whether it is on the machine's own network.
func (m *Manifests) leaveNetworkOpen() {
	m.Options.HostNetwork = nil
	if m.Compose != nil {
		m.Compose.Manifest.HostNetwork = nil
	}
}

// loaded is what manifests hold.
type loaded struct {
	// pods has the lone pods, and a sample of each workload.
	pods []*manifest.Pod
	// sources have their included files.
	sources []manifest.Source
	// project is set for Compose.
	project *compose.Project
}

// load reads the manifests as if prefix stood before their folders. Without one, it prints their warnings.
func (m *Manifests) load(prefix string) (l loaded, err error) {
	l.sources = slices.Clone(m.Sources)
	for i := range l.sources {
		l.sources[i].Dir, l.sources[i].Included = prefix+l.sources[i].Dir, nil
	}
	opts := m.Options
	if m.Compose != nil {
		opts = m.Compose.Manifest
	}
	// Absolute host paths are the machine's; the rest are looked for as they are packed.
	opts.SkipFiles, opts.Workloads = true, true
	if prefix != "" {
		opts.Warn = func(manifest.Problem) {}
	}
	var applications []*manifest.Application
	var warnings manifest.Problems
	switch {
	case m.Compose != nil:
		composeOpts := *m.Compose
		composeOpts.Manifest = opts
		if l.project, warnings, err = compose.Load(l.sources, composeOpts); err == nil {
			applications = append(applications, l.project.Application)
		}
	case m.isApplication():
		applicationOpts := extras.ApplicationOptions(opts)
		applicationOpts.Applied = m.Applied
		applications, warnings, err = loader.LoadApplications(l.sources, applicationOpts)
	default:
		l.pods = make([]*manifest.Pod, 1)
		l.pods[0], warnings, err = loader.Load(l.sources, opts, extras.Readers())
	}
	for _, warning := range warnings {
		opts.Warn(warning)
	}
	for _, application := range applications {
		for _, w := range application.Workloads {
			l.pods = append(l.pods, w.Sample())
		}
		for _, pod := range application.Pods {
			l.pods = append(l.pods, pod.Pod)
		}
	}
	return l, err
}

// apps returns those of all the pods.
func (l loaded) apps() (all []*manifest.App) {
	for _, pod := range l.pods {
		all = append(all, pod.Apps...)
	}
	return all
}

// splitVariables returns the flags that set the variables and the profiles, and the variables that no flag may show.
// Neither needs this host's files or environment.
func (m *Manifests) splitVariables() (flags []string, secrets manifest.Env) {
	opts := m.Options
	if m.Compose != nil {
		opts = m.Compose.Manifest
	}
	for i, v := range opts.Env {
		switch {
		case slices.ContainsFunc(opts.Env[i+1:], func(later manifest.EnvVar) bool { return later.Name == v.Name }):
		case v.Secret && m.Compose == nil:
			secrets = append(secrets, v)
		default:
			flags = append(flags, "--env="+v.Name+"="+string(v.Value))
		}
	}
	for _, profile := range opts.Profiles {
		flags = append(flags, "--profile="+profile)
	}
	return flags, secrets
}
