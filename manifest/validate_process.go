package manifest

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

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
	}
}

func (v *validator) checkProcess(a *App) {
	argv := a.Argv()
	if len(argv) == 0 && a.Image == "" && !v.Doubtful(a.at, "args", "image", "bundle", UnsupportedMark) {
		v.Errorf(a.at.Field("command"), `is required, as a list such as ["sh", "-c", "echo hello"]`)
	} else if len(argv) > 0 && argv[0] == "" && (a.Image == "" || len(a.Command) > 0) && !v.SilencedInside(a.at.Field("env")) {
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
			v.Errorf(
				at,
				"is too long once expanded: the limits are 128 KiB for one string and %d MiB for all",
				maxEnvironBytes>>20,
			)
			return false
		}
	}
	return true
}

// CheckHostSidePath refuses ~, which would otherwise name a folder called "~".
func CheckHostSidePath(f *document.Findings, at document.Place) {
	if at.Written() && (at.Node.Text == "~" || strings.HasPrefix(at.Node.Text, "~/")) {
		f.Unreadablef(at, "~ is not expanded; write the path in full, or relative to the manifest's folder")
	}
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
		return true
	}
	return false
}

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
			advice := cmp.Or(document.DidYouMean(bare, RlimitNames()), "; the names are "+strings.Join(RlimitNames(), ", "))
			v.Errorf(
				document.KeyPlace(a.at.Field("rlimits"), a.at.Field("rlimits").Node.Lookup(name)),
				"is not an rlimit%s",
				advice,
			)
		} else if uint64(limit.Soft) > uint64(limit.Hard) {
			v.Errorf(at, "the soft limit is above the hard limit")
		}
	}

	at, security := a.at.Field("securityContext"), &a.SecurityContext
	v.checkSeccomp(at, security.SeccompProfile)
	v.checkProtectedPaths(at.Field("maskedPaths"), security.MaskedPaths)
	v.checkProtectedPaths(at.Field("readonlyPaths"), security.ReadonlyPaths)
	if score := a.OOMScoreAdj; score != nil && (*score < -1000 || *score > 1000) {
		v.Errorf(a.at.Field("oomScoreAdj"), "must be from -1000 to 1000")
	}
	for i, c := range security.AmbientCapabilities {
		if c != "" && !security.holds(c) && !v.SilencedInside(at) {
			v.Errorf(
				at.Field("ambientCapabilities").Index(i),
				"the app does not hold %s; list it in `capabilities.add` too",
				c,
			)
		}
	}
	if security.Privileged && security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation {
		v.Errorf(at.Field("allowPrivilegeEscalation"), "false contradicts `privileged: true`; keep one")
	}
	if security.Privileged && len(security.Capabilities.Drop) > 0 {
		v.Errorf(
			at.Field("capabilities").Field("drop"),
			"contradicts `privileged: true`, which grants every capability; keep one",
		)
	}
	for _, name := range append(CapabilityNames(), string(AllCapabilities)) {
		if c := Capability(
			name,
		); slices.Contains(security.Capabilities.Add, c) &&
			slices.Contains(security.Capabilities.Drop, c) {
			v.Warnf(at.Field("capabilities").Field("add"), "%s is also in `drop`, which wins", c)
		}
	}
	if shared := v.pod.ShareProcessNamespace; security.CanPtrace() && shared != nil && *shared {
		v.Warnf(
			at.Field("capabilities").Field("add"),
			"SYS_PTRACE would let the app control PID 1, so it gets a process namespace of its own; only `privileged: true` shares the pod's",
		)
	}
}

func (v *validator) checkProtectedPaths(at document.Place, paths *[]string) {
	for i, name := range *cmp.Or(paths, new([]string)) {
		if !path.IsAbs(name) {
			v.Errorf(at.Index(i), "%q must be an absolute path, as the app sees it", name)
		}
	}
}

// checkNonRoot takes only a number as proof, since any name could map to uid 0.
func (v *validator) checkNonRoot(a *App) {
	s, at := &a.SecurityContext, a.at.Field("securityContext")
	uid, err := strconv.ParseUint(s.User, 10, 31)
	switch {
	case s.RunAsNonRoot == nil || !*s.RunAsNonRoot:
	case v.Doubtful(v.pod.at.Field("securityContext"), "runAsUser") || v.Doubtful(at, "user"):
	case s.RunAsUser != nil && *s.RunAsUser != 0, s.RunAsUser == nil && err == nil && uid != 0:
	case s.RunAsUser != nil || a.Image == "" || (a.Resolved == nil && s.User != ""):
		v.Errorf(at.Field("runAsUser"), "runAsNonRoot needs a runAsUser other than 0")
	case a.Resolved == nil:
	case s.User == "" || err == nil:
		v.Errorf(
			at.Field("runAsUser"),
			"runAsNonRoot is set, and image %s runs as root; set a runAsUser other than 0",
			a.Image,
		)
	default:
		v.Errorf(
			at.Field("runAsUser"),
			"runAsNonRoot is set, and image %s has the non-numeric user %q, which could be root; set a runAsUser other than 0",
			a.Image,
			s.User,
		)
	}
}

func (v *validator) checkSeccomp(context document.Place, profile *SeccompProfile) {
	at := context.Field("seccompProfile")
	switch {
	case profile == nil:
	case profile.Type == "":
		v.Errorf(at.Field("type"), "is required: RuntimeDefault, Unconfined, Localhost or Inline")
	case profile.Type != Localhost && profile.LocalhostProfile != "":
		v.Unreadablef(at.Field("localhostProfile"), "is used only with `type: Localhost`")
	case profile.Type != Inline && profile.Profile != "":
		v.Errorf(at.Field("profile"), "is used only with `type: Inline`")
	case profile.Type == Inline && (!json.Valid([]byte(profile.Profile)) || !strings.HasPrefix(strings.TrimSpace(profile.Profile), "{")):
		v.Errorf(at.Field("profile"), "must be the JSON text of a profile in Docker's format")
	case profile.Type == Localhost && profile.LocalhostProfile == "":
		v.Errorf(at.Field("localhostProfile"), "is required with `type: Localhost`")
	default:
		CheckHostSidePath(v.Findings, at.Field("localhostProfile"))
	}
}

func (v *validator) checkResources(at document.Place, r Resources) {
	// A process cannot be exec'd in less; the usual cause is 64m written for 64Mi.
	const leastMemory = 256 << 10
	const mostMillicores, mostPids = 1_000_000_000, 4 << 20
	limits, requests := at.Field("limits"), at.Field("requests")
	if memory := r.Limits.Memory; memory != "" && memory.Value() < leastMemory {
		v.Unreadablef(
			limits.Field("memory"),
			"%s is less than 256Ki, too little to start a process; megabytes are written as in 64Mi",
			memory,
		)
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
	if memory := r.Requests.Memory; strings.HasSuffix(string(memory), "m") {
		v.Errorf(requests.Field("memory"), "%s is in thousandths of a byte; megabytes are written as in 64Mi", memory)
	}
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
