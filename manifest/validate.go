package manifest

import (
	"slices"
	"strings"
	"unicode"

	"podinit/internal/document"
)

// maxMembers bounds the apps and groups of one pod.
const maxMembers = 10_000

type validator struct {
	*document.Findings
	pod *Pod
	// What is built on a fault is not judged, since its errors would mislead.
	namesMissing   bool // an app or group may exist whose name was not read
	namesRepeated  bool
	membersMissing bool // an app or group may have been meant to be a member
	treeMisshapen  bool // the groups give no start order
}

// checkWritten looks at the pod as written, before defaults hide what was left out.
func (v *validator) checkWritten() {
	p := v.pod
	if version := p.at.Field("version"); version.Written() && p.Version != 1 {
		v.Errorf(version, "this podinit reads version 1, not %d", p.Version)
	}
	if p.Name != "" {
		v.checkName(p.at.Field("name"), p.Name)
	}
	if p.Namespace != "" {
		v.checkName(p.at.Field("namespace"), p.Namespace)
	}
	v.checkResolver()
	v.checkSysctls()
	if p.Hostname != "" && !isHostname(p.Hostname) {
		v.Errorf(
			p.at.Field("hostname"),
			"%q is not a hostname: use at most %d letters, digits, hyphens and dots",
			p.Hostname,
			maxLabelLength,
		)
	}
	v.checkNames()
	switch {
	case v.namesMissing:
	case len(p.Apps) == 0:
		v.Errorf(
			p.at.Field("apps"),
			`a pod needs at least one app, such as {"name": "hello", "command": ["echo", "hello"]}`,
		)
	case !slices.ContainsFunc(p.Apps, func(a *App) bool { return a.Role == "" || a.Role == Main }):
		v.Errorf(p.at.Field("apps"), "a pod needs at least one main app, besides init apps and sidecars")
	}
	if p.ActiveDeadlineSeconds != nil && *p.ActiveDeadlineSeconds == 0 {
		v.Errorf(p.at.Field("activeDeadlineSeconds"), "must be more than 0; leave it out for no deadline")
	}
	v.checkPolicySpellings(p.at, p.ExecPolicy, p.RestartPolicy)
	v.checkBudget(p.at, p.MaxRestarts, p.WithinSeconds)
	v.checkBackoff(p.at.Field("backoff"), p.Backoff)
	v.checkResources(p.at.Field("resources"), p.Resources)
	v.checkSeccomp(p.at.Field("securityContext"), p.SecurityContext.SeccompProfile)
	volumes := v.checkVolumes()
	for _, group := range p.Groups {
		v.checkBackoff(group.at.Field("backoff"), group.Backoff)
	}
	for _, app := range p.Apps {
		if v.Full() {
			return
		}
		v.checkRoot(app)
		v.checkProcess(app)
		v.checkMounts(app, volumes)
		v.checkConfinement(app)
		v.checkRestartSettings(app)
		v.checkLifecycle(app)
	}
}

// checkEffective looks at what depends on inherited and default values.
func (v *validator) checkEffective() {
	v.checkGroups()
	v.checkOrder()
	parents := v.pod.Parents()
	for _, app := range v.pod.Apps {
		v.checkSignificant(app.at, app.Significant, app.OnExit.Restarts(), parents[app.Name])
		v.checkNonRoot(app)
	}
	for _, group := range v.pod.Groups {
		v.checkSignificant(group.at, group.Significant, group.RestartPolicy == Always, parents[group.Name])
	}
	// A setting often looks idle only because the one that it goes with is at fault.
	if len(v.Errors) == 0 {
		v.warnOfIdleSettings(parents)
	}
}

// checkNames holds apps and groups to one set of names, since a member or a
// target may be either.
func (v *validator) checkNames() {
	taken := map[string]document.Place{}
	v.namesMissing = v.Doubtful(v.pod.at, "apps", "groups")
	claim := func(owner document.Place, name string) {
		_, duplicate := taken[name]
		v.namesMissing, v.namesRepeated = v.namesMissing || name == "", v.namesRepeated || duplicate
		v.claimName(taken, owner.Field("name"), name)
	}
	for _, app := range v.pod.Apps {
		claim(app.at, app.Name)
	}
	for _, group := range v.pod.Groups {
		claim(group.at, group.Name)
		v.namesMissing = v.namesMissing || v.Doubtful(group.at, "members")
	}
}

func (v *validator) claimName(taken map[string]document.Place, at document.Place, name string) {
	if first, duplicate := taken[name]; duplicate && name != "" {
		v.Errorf(at, "duplicate name %q, also used on line %d; rename one", name, first.Line)
		return
	}
	taken[name] = at
	v.checkName(at, name)
}

const maxLabelLength = 63

// checkName demands a DNS label, because names become paths and cgroups.
func (v *validator) checkName(at document.Place, name string) {
	if name == "" {
		v.Errorf(at, "is required")
	} else if !IsName(name) {
		v.Errorf(
			at,
			"%q is not a valid name: use at most %d lower-case letters, digits and inner hyphens",
			name,
			maxLabelLength,
		)
	}
}

// IsName reports whether a pod, app, group or volume may have this name.
func IsName(name string) bool {
	return name != "" && len(name) <= maxLabelLength && name[0] != '-' && name[len(name)-1] != '-' &&
		!strings.ContainsFunc(name, func(r rune) bool { return r != '-' && !isLowerAlphanumeric(r) })
}

func isLowerAlphanumeric(r rune) bool { return (r >= 'a' && r <= 'z') || (r >= '0' && r <= '9') }

func isHostname(name string) bool {
	return len(name) <= maxLabelLength && isAnyCaseDomainName(name)
}

func isAnyCaseDomainName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) &&
		isDomainName(strings.ToLower(name))
}

// isDomainName is Kubernetes' rule for the name of an object.
func isDomainName(name string) bool {
	const longest = 253
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || strings.Trim(label, "-") != label ||
			strings.ContainsFunc(label, func(r rune) bool { return r != '-' && !isLowerAlphanumeric(r) }) {
			return false
		}
	}
	return len(name) <= longest
}

// checkOneOf demands exactly one of the named fields of a map.
func (v *validator) checkOneOf(at document.Place, names ...string) {
	if v.checkAtMostOneOf(at, names...) == 0 && !v.SilencedInside(at) {
		v.Errorf(at, "needs one of %s", strings.Join(names, ", "))
	}
}

func (v *validator) checkAtMostOneOf(at document.Place, names ...string) (count int) {
	var written []string
	for _, name := range names {
		if at.Field(name).Written() {
			written = append(written, name)
		}
	}
	if len(written) > 1 {
		v.Errorf(at.Field(written[1]), "cannot be used with `%s`; keep one", written[0])
	}
	return len(written)
}
