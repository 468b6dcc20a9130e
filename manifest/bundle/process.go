package bundle

import (
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/internal/ociversion"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// readProcess turns `process` into the app's command, variables, rlimits and user.
func (r *reader) readProcess(process document.Place) {
	r.IsMap(process)
	if args := process.Field("args"); args.Written() {
		format.CarryVerbatim(r.app, "command", args)
	} else {
		r.app.Set("command", args.Made(document.List, ""))
	}
	r.app.Carry("workingDir", process.Field("cwd"))
	// runc and crun make it.
	r.app.With("createWorkingDir", document.Bool, "true")
	r.app.Carry("oomScoreAdj", process.Field("oomScoreAdj"))
	for _, item := range r.Elements(process.Field("env")) {
		name, value, found := strings.Cut(r.Literal(item), "=")
		if !found {
			r.Errorf(item, "must be NAME=value")
			continue
		}
		r.app.Child("env", document.List, process.Field("env")).
			Push(item.Made(document.Map, "").With("name", document.String, name).With("value", document.String,
				manifest.Verbatim(value)))
	}
	for _, limit := range r.Maps(process.Field("rlimits")) {
		pair, kind := limit.Made(document.Map, ""), limit.Field("type")
		for _, name := range []string{"soft", "hard"} {
			// Any value this large is RLIM_INFINITY in effect.
			if value, err := strconv.ParseUint(limit.Field(name).Text(), 10, 64); err == nil && value >= 1<<53 {
				pair.With(name, document.String, "unlimited")
			} else {
				pair.Carry(name, limit.Field(name))
			}
		}
		limits := r.app.Child("rlimits", document.Map, process.Field("rlimits"))
		name := strings.ToLower(strings.TrimPrefix(kind.Text(), "RLIMIT_"))
		limits.Entries = append(limits.Entries, document.Entry{Key: name, KeyAt: kind.Position(), Value: pair})
	}

	user, security := process.Field("user"), r.security()
	r.IsMap(user)
	security.With("runAsUser", document.Number, "0").Carry("runAsUser", user.Field("uid"))
	security.With("runAsGroup", document.Number, "0").Carry("runAsGroup", user.Field("gid"))
	security.Carry("supplementalGroups", user.Field("additionalGids"))
	noNewPrivileges := r.OptionalBool(process.Field("noNewPrivileges"))
	if noNewPrivileges {
		security.Set("allowPrivilegeEscalation", process.Field("noNewPrivileges").Made(document.Bool, "false"))
	}
	r.readCapabilities(process.Field("capabilities"), noNewPrivileges)
}

// readCapabilitySet leaves out an unknown name with a warning, if the bundle's version allows that.
func (r *reader) readCapabilitySet(at document.Place) (set []manifest.Capability) {
	for _, item := range r.Elements(at) {
		capability, err := manifest.ParseCapability(r.Literal(item))
		switch {
		case err == nil:
			set = append(set, capability)
		case ociversion.UnknownCapabilityIsAnError(r.version()):
			r.Check(item, err)
		default:
			r.Warnf(item, "%v (ignored)", err)
		}
	}
	return set
}

// readCapabilities works out what the five sets leave a program after execve.
func (r *reader) readCapabilities(sets document.Place, noNewPrivileges bool) {
	r.IsMap(sets)
	held := map[string][]manifest.Capability{}
	for _, name := range []string{"bounding", "permitted", "inheritable", "ambient"} {
		held[name] = r.readCapabilitySet(sets.Field(name))
	}
	common := func(names ...string) *document.Node {
		list := sets.Field(names[0]).Made(document.List, "")
		for _, c := range manifest.CapabilityNames() {
			lacksIt := func(name string) bool { return !slices.Contains(held[name], manifest.Capability(c)) }
			if !slices.ContainsFunc(names, lacksIt) {
				list.Push(sets.Field(names[0]).Made(document.String, c))
			}
		}
		return list
	}
	capabilities := r.security().Child("capabilities", document.Map, sets)
	capabilities.Child("drop", document.List, sets).Push(sets.Made(document.String, string(manifest.AllCapabilities)))
	// Root regains its whole bounding set, unless it may gain nothing.
	capabilities.Set("add", common("bounding"))
	if noNewPrivileges {
		capabilities.Set("add", common("bounding", "permitted"))
	}
	r.security().Set("ambientCapabilities", common("ambient", "bounding", "permitted", "inheritable"))
}
