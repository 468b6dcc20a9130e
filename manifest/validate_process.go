package manifest

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

func (v *validator) checkRoot(a *App) {
	if rootfs := a.at.field("rootfs"); rootfs.node != nil && a.Rootfs == "" {
		v.errorf(rootfs, "is empty; name a directory, or leave the field out to see the host's files read-only")
	}
	v.checkHostSidePath(a.at.field("rootfs"))
	switch image := a.at.field("image"); {
	case image.node != nil && a.Image == "":
		v.errorf(image, "is empty; name an image such as busybox:1.37")
	case strings.ContainsFunc(a.Image, func(r rune) bool { return r <= ' ' || r > '~' }):
		v.errorf(image, "%q is not an image's name, which is ASCII with no spaces", a.Image)
	case a.Image != "" && a.Rootfs != "":
		v.errorf(a.at.field("rootfs"), "cannot be used with `image`; keep one")
	case a.Image == "" && a.ImagePullPolicy != "" && !v.doubtful(a.at, "image"):
		v.errorf(a.at.field("imagePullPolicy"), "is used only with `image`")
	}
}

func (v *validator) checkProcess(a *App) {
	argv := a.Argv()
	if len(argv) == 0 && a.Image == "" && !v.doubtful(a.at, "args", "image", "bundle", unsupportedMark) {
		v.errorf(a.at.field("command"), `is required, as a list such as ["sh", "-c", "echo hello"]`)
	} else if len(argv) > 0 && argv[0] == "" && (a.Image == "" || len(a.Command) > 0) && !v.hasDoubtsInside(a.at.field("env")) {
		v.errorf(a.at.field("command", "args").index(0), "is empty; the first word names the program")
	}
	if v.checkExecSize(a.at.field("env"), a.Environ()) {
		v.checkExecSize(a.at.field("command", "args"), argv)
	}
	if a.WorkingDir != "" {
		v.checkPathInApp(a.at.field("workingDir"), a.WorkingDir)
	}
}

func (v *validator) checkExecSize(at place, words []string) (fits bool) {
	total := 0
	for _, word := range words {
		total += len(word)
		if len(word) > maxStringBytes || total > maxEnvironBytes {
			v.errorf(
				at,
				"is too long once expanded: the limits are 128 KiB for one string and %d MiB for all",
				maxEnvironBytes>>20,
			)
			return false
		}
	}
	return true
}

// checkHostSidePath refuses ~, which would otherwise name a folder called "~".
func (v *validator) checkHostSidePath(at place) {
	if at.written() && (at.node.text == "~" || strings.HasPrefix(at.node.text, "~/")) {
		v.unreadablef(at, "~ is not expanded; write the path in full, or relative to the manifest's folder")
	}
}

// checkPathInApp keeps paths out of /proc, whose links lead out of the app's
// root and whose files the runtime must be able to trust.
func (v *validator) checkPathInApp(at place, name string) (valid bool) {
	switch clean := path.Clean(name) + "/"; {
	case name == "":
		v.errorf(at, "is required")
	case !path.IsAbs(name):
		v.errorf(at, "%q must be an absolute path, as the app sees it", name)
	case strings.HasPrefix(clean, "/proc/") || strings.HasPrefix(clean, "/dev/fd/"):
		v.errorf(at, "%q leads into /proc, which could undo the app's isolation; choose a path outside it", name)
	default:
		return true
	}
	return false
}

func (v *validator) checkConfinement(a *App) {
	v.checkResources(a.at.field("resources"), a.Resources)
	v.checkWithinLimits(a.at.field("resources").field("limits"), a.Resources.Limits,
		v.pod.at.field("resources").field("limits"), v.pod.Resources.Limits, "the pod's limit")

	for _, name := range slices.Sorted(maps.Keys(a.Rlimits)) {
		if v.full() {
			break
		}
		at, limit := a.at.field("rlimits").field(name), a.Rlimits[name]
		if !slices.Contains(RlimitNames(), name) {
			bare := strings.TrimPrefix(strings.ToLower(name), "rlimit_")
			advice := cmp.Or(didYouMean(bare, RlimitNames()), "; the names are "+strings.Join(RlimitNames(), ", "))
			v.errorf(
				keyPlace(a.at.field("rlimits"), a.at.field("rlimits").node.lookup(name)),
				"is not an rlimit%s",
				advice,
			)
		} else if uint64(limit.Soft) > uint64(limit.Hard) {
			v.errorf(at, "the soft limit is above the hard limit")
		}
	}

	at, security := a.at.field("securityContext"), &a.SecurityContext
	v.checkSeccomp(at, security.SeccompProfile)
	v.checkProtectedPaths(at.field("maskedPaths"), security.MaskedPaths)
	v.checkProtectedPaths(at.field("readonlyPaths"), security.ReadonlyPaths)
	if score := a.OOMScoreAdj; score != nil && (*score < -1000 || *score > 1000) {
		v.errorf(a.at.field("oomScoreAdj"), "must be from -1000 to 1000")
	}
	for i, c := range security.AmbientCapabilities {
		if c != "" && !security.holds(c) && !v.hasDoubtsInside(at) {
			v.errorf(
				at.field("ambientCapabilities").index(i),
				"the app does not hold %s; list it in `capabilities.add` too",
				c,
			)
		}
	}
	if security.Privileged && security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation {
		v.errorf(at.field("allowPrivilegeEscalation"), "false contradicts `privileged: true`; keep one")
	}
	if security.Privileged && len(security.Capabilities.Drop) > 0 {
		v.errorf(
			at.field("capabilities").field("drop"),
			"contradicts `privileged: true`, which grants every capability; keep one",
		)
	}
	for _, name := range append(CapabilityNames(), string(AllCapabilities)) {
		if c := Capability(
			name,
		); slices.Contains(security.Capabilities.Add, c) &&
			slices.Contains(security.Capabilities.Drop, c) {
			v.warnf(at.field("capabilities").field("add"), "%s is also in `drop`, which wins", c)
		}
	}
	if shared := v.pod.ShareProcessNamespace; security.CanPtrace() && shared != nil && *shared {
		v.warnf(
			at.field("capabilities").field("add"),
			"SYS_PTRACE would let the app control PID 1, so it gets a process namespace of its own; only `privileged: true` shares the pod's",
		)
	}
}

func (v *validator) checkProtectedPaths(at place, paths *[]string) {
	for i, name := range *firstSet(paths, new([]string)) {
		if !path.IsAbs(name) {
			v.errorf(at.index(i), "%q must be an absolute path, as the app sees it", name)
		}
	}
}

// checkNonRoot takes only a number as proof, since any name could map to uid 0.
func (v *validator) checkNonRoot(a *App) {
	s, at := &a.SecurityContext, a.at.field("securityContext")
	uid, err := strconv.ParseUint(s.User, 10, 31)
	switch {
	case s.RunAsNonRoot == nil || !*s.RunAsNonRoot:
	case v.doubtful(v.pod.at.field("securityContext"), "runAsUser") || v.doubtful(at, "user"):
	case s.RunAsUser != nil && *s.RunAsUser != 0, s.RunAsUser == nil && err == nil && uid != 0:
	case s.RunAsUser != nil || a.Image == "" || (a.Resolved == nil && s.User != ""):
		v.errorf(at.field("runAsUser"), "runAsNonRoot needs a runAsUser other than 0")
	case a.Resolved == nil:
	case s.User == "" || err == nil:
		v.errorf(
			at.field("runAsUser"),
			"runAsNonRoot is set, and image %s runs as root; set a runAsUser other than 0",
			a.Image,
		)
	default:
		v.errorf(
			at.field("runAsUser"),
			"runAsNonRoot is set, and image %s has the non-numeric user %q, which could be root; set a runAsUser other than 0",
			a.Image,
			s.User,
		)
	}
}

func (v *validator) checkSeccomp(context place, profile *SeccompProfile) {
	at := context.field("seccompProfile")
	switch {
	case profile == nil:
	case profile.Type == "":
		v.errorf(at.field("type"), "is required: RuntimeDefault, Unconfined, Localhost or Inline")
	case profile.Type != Localhost && profile.LocalhostProfile != "":
		v.unreadablef(at.field("localhostProfile"), "is used only with `type: Localhost`")
	case profile.Type != Inline && profile.Profile != "":
		v.errorf(at.field("profile"), "is used only with `type: Inline`")
	case profile.Type == Inline && (!json.Valid([]byte(profile.Profile)) || !strings.HasPrefix(strings.TrimSpace(profile.Profile), "{")):
		v.errorf(at.field("profile"), "must be the JSON text of a profile in Docker's format")
	case profile.Type == Localhost && profile.LocalhostProfile == "":
		v.errorf(at.field("localhostProfile"), "is required with `type: Localhost`")
	default:
		v.checkHostSidePath(at.field("localhostProfile"))
	}
}

func (v *validator) checkResources(at place, r Resources) {
	// A process cannot be exec'd in less; the usual cause is 64m written for 64Mi.
	const leastMemory = 256 << 10
	const mostMillicores, mostPids = 1_000_000_000, 4 << 20
	limits, requests := at.field("limits"), at.field("requests")
	if memory := r.Limits.Memory; memory != "" && memory.Value() < leastMemory {
		v.unreadablef(
			limits.field("memory"),
			"%s is less than 256Ki, too little to start a process; megabytes are written as in 64Mi",
			memory,
		)
	}
	if cpu := r.Limits.CPU; cpu != "" && (cpu.Milli() == 0 || cpu.Milli() > mostMillicores) {
		v.unreadablef(limits.field("cpu"), "must be more than 0 and at most a million cores; half a core is 500m")
	}
	if pids := r.Limits.Pids; pids != "" && (pids.Value() == 0 || pids.Value() > mostPids || pids.Milli()%1000 != 0) {
		v.unreadablef(limits.field("pids"), "must be a whole number from 1 to %d", mostPids)
	}
	if r.Requests.Pids != "" {
		v.unreadablef(requests.field("pids"), "cannot be requested, only limited")
	}
	if memory := r.Requests.Memory; strings.HasSuffix(string(memory), "m") {
		v.errorf(requests.field("memory"), "%s is in thousandths of a byte; megabytes are written as in 64Mi", memory)
	}
	if r.Requests.CPU.Milli() > mostMillicores {
		v.unreadablef(requests.field("cpu"), "must be at most a million cores; half a core is 500m")
	}
	v.checkWithinLimits(requests, r.Requests, limits, r.Limits, "the limit")
}

func (v *validator) checkWithinLimits(
	at place,
	amounts ResourceList,
	limitsAt place,
	limits ResourceList,
	limitName string,
) {
	check := func(resource string, amount, limit Quantity) {
		// Milli saturates above 9P, where Value still tells two amounts apart.
		if amount != "" && limit != "" && (amount.Milli() > limit.Milli() || amount.Value() > limit.Value()) &&
			!v.doubtful(limitsAt, resource) {
			v.errorf(at.field(resource), "%s is above %s of %s", amount, limitName, limit)
		}
	}
	check("cpu", amounts.CPU, limits.CPU)
	check("memory", amounts.Memory, limits.Memory)
	check("pids", amounts.Pids, limits.Pids)
}
