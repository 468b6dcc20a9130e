package manifest

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"podinit/internal/document"
)

// checkRoot checks the image or the directory that is an app's root.
func (v *validator) checkRoot(a *App) {
	if rootfs := a.at.Field("rootfs"); rootfs.Node != nil && a.Rootfs == "" {
		v.Errorf(rootfs, "is empty; name a directory, or leave the field out to see the host's files read-only")
	}
	CheckHostSidePath(v.Findings, a.at.Field("rootfs"))
	switch image := a.at.Field("image"); {
	case image.Node != nil && a.Image == "":
		v.Errorf(image, "is empty; name an image such as busybox:1.37")
	case strings.ContainsFunc(a.Image, func(r rune) bool { return r <= ' ' || r > '~' }):
		v.Errorf(image, "%q is not an image's name, which is ASCII with no spaces", a.Image)
	case a.Image != "" && a.Rootfs != "":
		v.Errorf(a.at.Field("rootfs"), "cannot be used with `image`; keep one")
	case a.Image == "" && a.ImagePullPolicy != "" && !v.Doubtful(a.at, "image"):
		v.Errorf(a.at.Field("imagePullPolicy"), "is used only with `image`")
	default:
		v.checkImageName(image, a.Image)
	}
}

func (v *validator) checkProcess(a *App) {
	argv := a.Argv()
	switch {
	case len(argv) == 0 && a.Image == "" && !v.Doubtful(a.at, "args", "image", "bundle", UnsupportedMark):
		v.Errorf(a.at.Field("command"), `is required, as a list such as ["sh", "-c", "echo hello"]`)
	case len(argv) == 0 || v.SilencedInside(a.at.Field("env")):
	case argv[0] == "" && (a.Image == "" || len(a.Command) > 0):
		v.Errorf(a.at.FirstOf("command", "args").Index(0), "is empty; the first word names the program")
	}
	if v.checkExecSize(a.at.Field("env"), a.Environ()) {
		v.checkExecSize(a.at.FirstOf("command", "args"), argv)
	}
	if a.WorkingDir != "" {
		v.checkPathInApp(a.at.Field("workingDir"), a.WorkingDir)
	}
}

func (v *validator) checkExecSize(at document.Place, words []string) (fits bool) {
	total := 0
	for _, word := range words {
		total += len(word)
		if len(word) > maxStringBytes || total > maxEnvironBytes {
			v.Errorf(at, "is too long once expanded: the limits are 128 KiB for one string and %d MiB for all",
				maxEnvironBytes>>20)
			return false
		}
	}
	return true
}

// CheckHostSidePath refuses a path of the host that starts with ~, which would otherwise name a folder called "~".
func CheckHostSidePath(f *document.Findings, at document.Place) {
	if at.Written() && (at.Node.Text == "~" || strings.HasPrefix(at.Node.Text, "~/")) {
		f.Unreadablef(at, "~ is not expanded; write the path in full, or relative to the manifest's folder")
	}
	warnOfVariable(f, at)
}

// checkPathInApp keeps paths out of /proc, whose links lead out of the app's
// root and whose files the runtime must be able to trust.
func (v *validator) checkPathInApp(at document.Place, name string) (valid bool) {
	switch clean := path.Clean(name) + "/"; {
	case name == "":
		v.Errorf(at, "is required")
	case !path.IsAbs(name):
		v.Errorf(at, "%q must be an absolute path, as the app sees it", name)
	case strings.HasPrefix(clean, "/proc/") || strings.HasPrefix(clean, "/dev/fd/"):
		v.Errorf(at, "%q leads into /proc, which could undo the app's isolation; choose a path outside it", name)
	default:
		warnOfVariable(v.Findings, at)
		return true
	}
	return false
}

// checkConfinement checks an app's resources, rlimits and security context.
func (v *validator) checkConfinement(a *App) {
	v.checkResources(a.at.Field("resources"), a.Resources)
	v.checkWithinLimits(a.at.Field("resources").Field("limits"), a.Resources.Limits,
		v.pod.at.Field("resources").Field("limits"), v.pod.Resources.Limits, "the pod's limit")

	for _, name := range slices.Sorted(maps.Keys(a.Rlimits)) {
		if v.Full() {
			break
		}
		at, limit := a.at.Field("rlimits").Field(name), a.Rlimits[name]
		if !slices.Contains(RlimitNames(), name) {
			bare := strings.TrimPrefix(strings.ToLower(name), "rlimit_")
			advice := cmp.Or(document.DidYouMean(bare, RlimitNames()),
				"; the names are "+strings.Join(RlimitNames(), ", "))
			v.Errorf(document.KeyPlace(a.at.Field("rlimits"), a.at.Field("rlimits").Node.Lookup(name)),
				"is not an rlimit%s", advice)
		} else if uint64(limit.Soft) > uint64(limit.Hard) {
			v.Errorf(at, "the soft limit is above the hard limit")
		}
	}
	v.checkSecurityContext(a)
	v.checkDevices(a)
}

// checkResources holds limits and requests to what a cgroup can take.
func (v *validator) checkResources(at document.Place, r Resources) {
	// A process cannot be exec'd in less; the usual cause is 64m written for 64Mi.
	const leastMemory = 256 << 10
	const mostMillicores, mostPids = 1_000_000_000, 4 << 20
	limits, requests := at.Field("limits"), at.Field("requests")
	if memory := r.Limits.Memory; memory != "" && memory.Value() < leastMemory {
		v.Unreadablef(limits.Field("memory"),
			"%s is less than 256Ki, too little to start a process; megabytes are written as in 64Mi", memory)
	}
	if cpu := r.Limits.CPU; cpu != "" && (cpu.Milli() == 0 || cpu.Milli() > mostMillicores) {
		v.Unreadablef(limits.Field("cpu"), "must be more than 0 and at most a million cores; half a core is 500m")
	}
	if pids := r.Limits.Pids; pids != "" && (pids.Value() == 0 || pids.Value() > mostPids || pids.Milli()%1000 != 0) {
		v.Unreadablef(limits.Field("pids"), "must be a whole number from 1 to %d", mostPids)
	}
	if r.Requests.Pids != "" {
		v.Unreadablef(requests.Field("pids"), "cannot be requested, only limited")
	}
	v.checkSize(requests.Field("memory"), r.Requests.Memory)
	v.warnOfManyCores(limits.Field("cpu"))
	v.warnOfManyCores(requests.Field("cpu"))
	if r.Requests.CPU.Milli() > mostMillicores {
		v.Unreadablef(requests.Field("cpu"), "must be at most a million cores; half a core is 500m")
	}
	v.checkWithinLimits(requests, r.Requests, limits, r.Limits, "the limit")
}

func (v *validator) checkWithinLimits(
	at document.Place,
	amounts ResourceList,
	limitsAt document.Place,
	limits ResourceList,
	limitName string,
) {
	check := func(resource string, amount, limit Quantity) {
		// Milli saturates above 9P, where Value still tells two amounts apart.
		if amount != "" && limit != "" && (amount.Milli() > limit.Milli() || amount.Value() > limit.Value()) &&
			!v.Doubtful(limitsAt, resource) {
			v.Errorf(at.Field(resource), "%s is above %s of %s", amount, limitName, limit)
		}
	}
	check("cpu", amounts.CPU, limits.CPU)
	check("memory", amounts.Memory, limits.Memory)
	check("pids", amounts.Pids, limits.Pids)
}
