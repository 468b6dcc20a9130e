package manifest

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// checkSecurityContext checks an app's privileges, each by itself and against the others.
func (v *validator) checkSecurityContext(a *App) {
	at, security := a.at.Field("securityContext"), &a.SecurityContext
	v.checkSeccomp(at, security.SeccompProfile)
	v.checkLabels(at, security.AppArmorProfile, security.SELinuxOptions)
	if security.Privileged && security.SELinuxOptions.Confines() {
		v.Warnf(at.Field("privileged"), "leaves the app without the label of seLinuxOptions, as under the kubelet")
	}
	if profile := security.AppArmorProfile; security.Privileged && profile != nil && profile.Type == AppArmorDefault {
		v.Warnf(at.Field("privileged"), "leaves the app without the default appArmorProfile, as under the kubelet")
	}
	v.checkProtectedPaths(at.Field("maskedPaths"), security.MaskedPaths)
	v.checkProtectedPaths(at.Field("readonlyPaths"), security.ReadonlyPaths)
	if score := a.OOMScoreAdj; score != nil && (*score < -1000 || *score > 1000) {
		v.Errorf(a.at.Field("oomScoreAdj"), "must be from -1000 to 1000")
	}
	for i, c := range security.AmbientCapabilities {
		if c != "" && !security.holds(c) && !v.SilencedInside(at) {
			v.Errorf(at.Field("ambientCapabilities").Index(i),
				"the app does not hold %s; list it in `capabilities.add` too", c)
		}
	}
	if security.Privileged && security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation {
		v.Errorf(at.Field("allowPrivilegeEscalation"), "false contradicts `privileged: true`; keep one")
	}
	if security.Privileged && len(security.Capabilities.Drop) > 0 {
		v.Errorf(at.Field("capabilities").Field("drop"),
			"contradicts `privileged: true`, which grants every capability; keep one")
	}
	for _, name := range append(CapabilityNames(), string(AllCapabilities)) {
		c := Capability(name)
		if slices.Contains(security.Capabilities.Add, c) && slices.Contains(security.Capabilities.Drop, c) {
			v.Warnf(at.Field("capabilities").Field("add"), "%s is also in `drop`, which wins", c)
		}
	}
	if shared := v.pod.ShareProcessNamespace; security.CanPtrace() && shared != nil && *shared {
		v.Warnf(at.Field("capabilities").Field("add"), "SYS_PTRACE would let the app control PID 1, "+
			"so it gets a process namespace of its own; only `privileged: true` shares the pod's")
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
		v.Errorf(at.Field("runAsUser"), "runAsNonRoot is set, and image %s runs as root; set a runAsUser other than 0",
			a.Image)
	default:
		v.Errorf(at.Field("runAsUser"), "runAsNonRoot is set, and image %s has the non-numeric user %q, "+
			"which could be root; set a runAsUser other than 0", a.Image, s.User)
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
	case profile.Type == Inline && !isJSONObject(profile.Profile):
		v.Errorf(at.Field("profile"), "must be the JSON text of a profile in Docker's format")
	case profile.Type == Localhost && profile.LocalhostProfile == "":
		v.Errorf(at.Field("localhostProfile"), "is required with `type: Localhost`")
	default:
		CheckHostSidePath(v.Findings, at.Field("localhostProfile"))
	}
}

func isJSONObject(text string) bool {
	return json.Valid([]byte(text)) && strings.HasPrefix(strings.TrimSpace(text), "{")
}
