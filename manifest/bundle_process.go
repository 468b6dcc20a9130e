package manifest

import (
	"slices"
	"strconv"
	"strings"
)

func (r *bundleReader) readProcess(process place) {
	r.isMap(process)
	if args := process.field("args"); args.written() {
		r.app.carryVerbatim("command", args)
	} else {
		r.app.set("command", args.made(listKind, ""))
	}
	r.app.carry("workingDir", process.field("cwd"))
	// runc and crun make it.
	r.app.with("createWorkingDir", boolKind, "true")
	r.app.carry("oomScoreAdj", process.field("oomScoreAdj"))
	for _, item := range r.elements(process.field("env")) {
		name, value, found := strings.Cut(r.literal(item), "=")
		if !found {
			r.errorf(item, "must be NAME=value")
			continue
		}
		r.app.child("env", listKind, process.field("env")).
			push(item.made(mapKind, "").with("name", stringKind, name).with("value", stringKind, verbatim(value)))
	}
	for _, limit := range r.maps(process.field("rlimits")) {
		pair, kind := limit.made(mapKind, ""), limit.field("type")
		for _, name := range []string{"soft", "hard"} {
			// Any value this large is RLIM_INFINITY in effect.
			if value, err := strconv.ParseUint(limit.field(name).text(), 10, 64); err == nil && value >= 1<<53 {
				pair.with(name, stringKind, "unlimited")
			} else {
				pair.carry(name, limit.field(name))
			}
		}
		limits := r.app.child("rlimits", mapKind, process.field("rlimits"))
		limits.entries = append(
			limits.entries,
			entry{key: strings.ToLower(strings.TrimPrefix(kind.text(), "RLIMIT_")), keyAt: kind.position, value: pair},
		)
	}

	user, security := process.field("user"), r.security()
	r.isMap(user)
	security.with("runAsUser", numberKind, "0").carry("runAsUser", user.field("uid"))
	security.with("runAsGroup", numberKind, "0").carry("runAsGroup", user.field("gid"))
	security.carry("supplementalGroups", user.field("additionalGids"))
	noNewPrivileges := r.flag(process.field("noNewPrivileges"))
	if noNewPrivileges {
		security.set("allowPrivilegeEscalation", process.field("noNewPrivileges").made(boolKind, "false"))
	}
	r.readCapabilities(process.field("capabilities"), noNewPrivileges)
}

// readCapabilities works out what the five sets leave a program after execve.
func (r *bundleReader) readCapabilities(sets place, noNewPrivileges bool) {
	r.isMap(sets)
	held := map[string][]Capability{}
	for _, name := range []string{"bounding", "permitted", "inheritable", "ambient"} {
		var set []Capability
		decodeInto(r.decoder, sets.field(name), &set)
		held[name] = set
	}
	common := func(names ...string) *node {
		list := sets.field(names[0]).made(listKind, "")
		for _, c := range CapabilityNames() {
			if !slices.ContainsFunc(
				names,
				func(name string) bool { return !slices.Contains(held[name], Capability(c)) },
			) {
				list.push(sets.field(names[0]).made(stringKind, c))
			}
		}
		return list
	}
	capabilities := r.security().child("capabilities", mapKind, sets)
	capabilities.child("drop", listKind, sets).push(sets.made(stringKind, string(AllCapabilities)))
	// Root regains its whole bounding set, unless it may gain nothing.
	capabilities.set("add", common("bounding"))
	if noNewPrivileges {
		capabilities.set("add", common("bounding", "permitted"))
	}
	r.security().set("ambientCapabilities", common("ambient", "bounding", "permitted", "inheritable"))
}
