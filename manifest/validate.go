package manifest

import (
	"slices"

	"podinit/internal/document"
)

// A validator checks a pod, and reports each problem at the place where the user can mend it.
type validator struct {
	*document.Findings
	pod *Pod
	// stored is Options.Stored.
	stored bool
	// What is built on an error is not judged, since its errors would mislead.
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
		v.Errorf(p.at.Field("hostname"), "%q is not a hostname: use at most %d letters, digits, hyphens and dots",
			p.Hostname, maxHostnameLength)
	}
	v.checkNames()
	switch {
	case v.namesMissing:
	case len(p.Apps) == 0:
		v.Errorf(p.at.Field("apps"),
			`a pod needs at least one app, such as {"name": "hello", "command": ["echo", "hello"]}`)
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
	v.checkLabels(p.at.Field("securityContext"), p.SecurityContext.AppArmorProfile, p.SecurityContext.SELinuxOptions)
	v.checkOwnUsers()
	volumes := v.checkVolumes()
	v.checkEventHandlers()
	if len(p.Include) > 0 {
		v.Errorf(p.at.Field("include"), "is only for a native manifest's own file")
	}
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
		v.checkShape(app)
		v.checkSchedule(app, parents[app.Name])
	}
	v.checkNotAfterSchedules()
	for _, group := range v.pod.Groups {
		v.checkSignificant(group.at, group.Significant, group.RestartPolicy == Always, parents[group.Name])
	}
	// A setting often looks idle only because the one that it goes with is wrong.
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
		elsewhere := ""
		if first.File() != at.File() {
			elsewhere = " of " + first.File()
		}
		v.Errorf(at, "duplicate name %q, also used on line %d%s; rename one", name, first.Position().Line, elsewhere)
		return
	}
	taken[name] = at
	v.checkName(at, name)
}

// checkName demands a DNS label, because names become paths and cgroups.
func (v *validator) checkName(at document.Place, name string) {
	if name == "" {
		v.Errorf(at, "is required")
	} else if !IsName(name) {
		v.Errorf(at, "%q is not a valid name: use at most %d lower-case letters, digits and inner hyphens", name,
			MaxNameLength)
	}
}

// CheckNames checks the names of the pod's apps and groups, for a reader that needs them before Complete.
func (p *Pod) CheckNames(f *document.Findings) { (&validator{Findings: f, pod: p}).checkNames() }
