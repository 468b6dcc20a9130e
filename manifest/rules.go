package manifest

// Rules are the ways in which running a pod depends on the format that it was written in. The packages that run pods
// ask for a rule, and know nothing of formats. The rules are derived from the pod, and not stored with it.
type Rules struct {
	// ProbesEagerly probes an app that has yet to be ready ahead of its period.
	ProbesEagerly bool
	// ProbesNamePod has a probe or a hook with no host ask for the pod's address, and not for loopback's.
	ProbesNamePod bool
	// PostStartBlocksNextApp has each app wait for the postStart hook of the one before it.
	PostStartBlocksNextApp bool
	// ResultByExitCode judges an app by its exit code alone, even if a failed probe stopped it.
	ResultByExitCode bool
	// KubeletStartError gives exit code 128 to any command that cannot be run.
	KubeletStartError bool
	// KubeletStatus words the pod's status as the kubelet does.
	KubeletStatus bool
	// RestartsUnhealthy treats the readiness probe of a run that has been ready as a liveness probe too.
	RestartsUnhealthy bool

	// OOMScoreByQOS sets each app's oom_score_adj by the pod's QoS class.
	OOMScoreByQOS bool
	// KubeletRequests reserves no memory for an app's request, gives an app that requests no CPU the least share,
	// and has the pod weigh as much as its apps request.
	KubeletRequests bool
	// KubeletLimits gives an app the pod's limits where it has none. With or without a limit, the app has no swap,
	// and an OOM kill takes all of its processes.
	KubeletLimits bool
	// KubeletPrivileges leaves a privileged app unconfined whatever profile it names, and lets a command's file
	// capabilities work under no_new_privs.
	KubeletPrivileges bool
	// KubeletMemoryVolumes sizes an emptyDir in memory by the pod's limit, and leaves it a tmpfs's sticky bit.
	KubeletMemoryVolumes bool
	// ExecutableShm lets files in /dev/shm be executed.
	ExecutableShm bool
	// KubeletHosts gives /etc/hosts the kubelet's IPv6 names, and leaves it writable in a read-only image.
	KubeletHosts bool
	// ImageVolumesPerRun makes an image's VOLUME directories anew for each run of an app.
	ImageVolumesPerRun bool
	// SeedsClaims fills a new claim from the image's VOLUME directory that it covers.
	SeedsClaims bool
	// SeedsEmptyClaims fills any empty claim from the image's directory that it covers.
	SeedsEmptyClaims bool
	// KeepsFiles keeps what the pod's one app writes to its root, over its runs and past the pod's end.
	KeepsFiles bool
	// MemoryVolumesPerRun makes an emptyDir in memory anew for each run of an app.
	MemoryVolumesPerRun bool
	// ScratchDirs lets any user write to /tmp and /var/log.
	ScratchDirs bool
	// HidesProcesses hides other users' processes from an app that shares the pod's pid namespace.
	HidesProcesses bool
	// ConsoleDevice gives each app a /dev/console.
	ConsoleDevice bool
	// IgnoresGroupFile gives an app only the supplementary groups that the manifest names.
	IgnoresGroupFile bool
	// MetadataService gives the pod appc's metadata service and the AC_* variables.
	MetadataService bool
}

// KnativeServiceLabel names the Knative Service of which a pod is an instance.
const KnativeServiceLabel = "serving.knative.dev/service"

// Rules returns the rules of the pod's format.
func (p *Pod) Rules() Rules {
	kubelet, appc := p.Dialect == Kubernetes, p.Dialect == Appc
	serves := p.Labels[KnativeServiceLabel] != ""
	return Rules{
		// The kubelet keeps to the period, but a request may be waiting for an instance of a Service.
		ProbesEagerly: !kubelet || serves,
		// Knative probes from inside the pod.
		ProbesNamePod:          kubelet && !serves,
		PostStartBlocksNextApp: kubelet,
		ResultByExitCode:       kubelet,
		KubeletStartError:      kubelet,
		KubeletStatus:          kubelet,
		OOMScoreByQOS:          kubelet,
		KubeletRequests:        kubelet,
		KubeletLimits:          kubelet,
		KubeletPrivileges:      kubelet,
		KubeletMemoryVolumes:   kubelet,
		ExecutableShm:          kubelet,
		KubeletHosts:           kubelet,
		ImageVolumesPerRun:     kubelet,
		SeedsClaims:            !kubelet,
		ScratchDirs:            serves,
		HidesProcesses:         p.Dialect == Native,
		ConsoleDevice:          appc,
		IgnoresGroupFile:       appc || p.SecurityContext.SupplementalGroupsPolicy == StrictGroups,
		MetadataService:        appc,
		RestartsUnhealthy:      p.Container != nil && p.Container.RestartsUnhealthy,
		SeedsEmptyClaims:       p.Container != nil,
		KeepsFiles:             p.Container != nil && p.Container.Files != "",
		MemoryVolumesPerRun:    p.Dialect == Compose,
	}
}
