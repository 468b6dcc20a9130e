package manifest

import (
	"maps"
	"path"
	"slices"
	"strings"
)

func (v *validator) checkProcess(a *App) {
	argv := a.Argv()
	if (len(argv) == 0 && !v.unreadable[a.at.field("args").path] && !v.unreadable[joinPath(a.at.path, unsupportedMark)]) ||
		(len(argv) > 0 && argv[0] == "" && !v.unreadable[a.at.field("command").index(0).path]) {
		v.errorf(a.at.field("command"), `is required, as a list such as ["sh", "-c", "echo hello"]`)
	}
	v.checkExecSize(a.at.field("command"), argv)
	v.checkExecSize(a.at.field("env"), a.Environ())
	for i, variable := range a.Env {
		if variable.Name == "" || strings.ContainsAny(variable.Name, "=\x00") {
			at := a.at.field("env").index(i)
			if !v.unreadable[at.path] {
				v.errorf(at, "%q is not a variable name: it must be non-empty and have no \"=\"", variable.Name)
			}
		}
	}
	if a.WorkingDir != "" {
		v.checkPathInApp(a.at.field("workingDir"), a.WorkingDir)
	}
}

func (v *validator) checkExecSize(at place, words []string) {
	total := 0
	for _, word := range words {
		if total += len(word); len(word) > maxStringBytes || total > maxEnvironBytes {
			v.errorf(at, "is too long once expanded: the limits are 128 KiB for one string and %d MiB for all", maxEnvironBytes>>20)
			return
		}
	}
}

// checkPathInApp keeps paths out of /proc, whose links lead out of the app's
// root and whose files the runtime must be able to trust.
func (v *validator) checkPathInApp(at place, name string) {
	switch clean := path.Clean(name); {
	case name == "":
		v.errorf(at, "is required")
	case !path.IsAbs(name):
		v.errorf(at, "%q must be an absolute path, as the app sees it", name)
	case clean == "/proc" || strings.HasPrefix(clean, "/proc/"):
		v.errorf(at, "must not be inside /proc")
	}
}

func (v *validator) checkConfinement(a *App) {
	v.checkResources(a.at.field("resources"), a.Resources)
	own, pod := a.Resources.Limits, v.pod.Resources.Limits
	limits := a.at.field("resources").field("limits")
	v.checkAtMost(limits.field("cpu"), own.CPU, pod.CPU, "the pod's limit")
	v.checkAtMost(limits.field("memory"), own.Memory, pod.Memory, "the pod's limit")

	for _, name := range slices.Sorted(maps.Keys(a.Rlimits)) {
		at, limit := a.at.field("rlimits").field(name), a.Rlimits[name]
		if !slices.Contains(RlimitNames(), name) {
			bare := strings.TrimPrefix(strings.ToLower(name), "rlimit_")
			v.errorf(at, "is not an rlimit%s", didYouMean(bare, RlimitNames()))
		} else if uint64(limit.Soft) > uint64(limit.Hard) {
			v.errorf(at, "the soft limit is above the hard limit")
		}
	}

	at, security := a.at.field("securityContext"), &a.SecurityContext
	v.checkSeccomp(at, security.SeccompProfile)
	if security.Privileged && security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation {
		v.errorf(at.field("allowPrivilegeEscalation"), "false contradicts `privileged: true`")
	}
	if security.Privileged && len(security.Capabilities.Drop) > 0 {
		v.errorf(at.field("capabilities").field("drop"), "contradicts `privileged: true`, which grants every capability")
	}
	if shared := v.pod.ShareProcessNamespace; security.CanPtrace() && (shared == nil || *shared) {
		v.warnf(at.field("capabilities").field("add"),
			"SYS_PTRACE would let the app control PID 1, so it gets a process namespace of its own; only `privileged: true` shares the pod's")
	}
}

func (v *validator) checkNonRoot(a *App) {
	s := &a.SecurityContext
	if s.RunAsNonRoot != nil && *s.RunAsNonRoot && (s.RunAsUser == nil || *s.RunAsUser == 0) {
		v.errorf(a.at.field("securityContext").field("runAsUser"), "runAsNonRoot needs a runAsUser other than 0")
	}
}

func (v *validator) checkSeccomp(context place, profile *SeccompProfile) {
	at := context.field("seccompProfile")
	switch {
	case profile == nil:
	case profile.Type == "":
		v.errorf(at.field("type"), "is required: RuntimeDefault, Unconfined or Localhost")
	case (profile.Type == Localhost) != (profile.LocalhostProfile != ""):
		v.errorf(at.field("localhostProfile"), "is required with `type: Localhost`, and allowed only then")
	}
}

func (v *validator) checkResources(at place, r Resources) {
	// A process cannot be exec'd in less; the usual cause is 64m written for 64Mi.
	const leastMemory = 256 << 10
	const mostMillicores, mostPids = 1_000_000_000, 4 << 20
	limits, requests := at.field("limits"), at.field("requests")
	if memory := r.Limits.Memory; memory != "" && memory.Value() < leastMemory {
		v.errorf(limits.field("memory"), "%s is less than 256Ki, too little to start a process; megabytes are written as in 64Mi", memory)
	}
	if cpu := r.Limits.CPU; cpu != "" && (cpu.Milli() == 0 || cpu.Milli() > mostMillicores) {
		v.errorf(limits.field("cpu"), "must be more than 0 and at most a million cores; half a core is 500m")
	}
	if pids := r.Limits.Pids; pids != "" && (pids.Value() == 0 || pids.Value() > mostPids || pids.Milli()%1000 != 0) {
		v.errorf(limits.field("pids"), "must be a whole number from 1 to %d", mostPids)
	}
	if r.Requests.Pids != "" {
		v.errorf(requests.field("pids"), "cannot be requested, only limited")
	}
	v.checkAtMost(requests.field("cpu"), r.Requests.CPU, r.Limits.CPU, "the limit")
	v.checkAtMost(requests.field("memory"), r.Requests.Memory, r.Limits.Memory, "the limit")
}

func (v *validator) checkAtMost(at place, amount, most Quantity, mostName string) {
	if most != "" && amount.Milli() > most.Milli() {
		v.errorf(at, "%s is above %s of %s", amount, mostName, most)
	}
}
