package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// An isolatorScope says who wrote an isolator.
type isolatorScope int

const (
	podScope isolatorScope = iota
	appScope
	// imageScope can narrow what an app may do, but only a manifest can widen it.
	imageScope
)

const onlyManifestGrants = "is ignored, since an image cannot grant that; copy its `app` section to the pod manifest"

func isolatorNames(scope isolatorScope) []string {
	if scope == podScope {
		return []string{"resource/cpu", "resource/memory", "os/linux/cpu-shares", "os/unix/sysctl"}
	}
	return []string{
		"resource/cpu",
		"resource/memory",
		"os/linux/cpu-shares",
		"os/linux/oom-score-adj",
		"os/linux/no-new-privileges",
		"os/linux/capabilities-retain-set",
		"os/linux/capabilities-remove-set",
		"os/linux/seccomp-retain-set",
		"os/linux/seccomp-remove-set",
	}
}

// readIsolators warns of those that it ignores, as appc demands.
func (r *appcReader) readIsolators(owner *node, list place, scope isolatorScope) {
	seen := map[string]string{}
	for _, isolator := range r.maps(list) {
		r.walkWithin(isolator, r.section("Isolator"), true)
		at, value := isolator.field("name"), isolator.field("value")
		name := at.text()
		subject := strings.NewReplacer("-retain-", "", "-remove-", "").Replace(name)
		switch {
		case r.full():
		case name == "":
			r.errorf(at, "is required")
		case !slices.Contains(isolatorNames(scope), name):
			r.warnf(at, "the isolator %s is ignored%s", name, whyIgnored(name, scope))
		case seen[subject] != "":
			r.errorf(at, "cannot be used with the earlier %s; keep one", seen[subject])
		case !value.written():
			r.errorf(value, "is required")
		default:
			seen[subject] = name
			r.readIsolator(owner, name, value, scope)
		}
	}
}

func whyIgnored(name string, scope isolatorScope) string {
	switch {
	case scope == podScope && slices.Contains(isolatorNames(appScope), name):
		return " on a pod; set it on each app"
	case slices.Contains(isolatorNames(podScope), name):
		return " on an app; set it on the pod"
	default:
		return cmp.Or(didYouMean(name, isolatorNames(scope)), ": podinit cannot enforce it")
	}
}

func (r *appcReader) readIsolator(owner *node, name string, value place, scope isolatorScope) {
	security := func() *node { return owner.child("securityContext", mapKind, value) }
	resources := func(list string) *node { return owner.child("resources", mapKind, value).child(list, mapKind, value) }
	switch name {
	case "resource/cpu", "resource/memory":
		if !r.isMap(value) {
			return
		}
		r.walkWithin(value, r.section("Amounts"), true)
		resource := strings.TrimPrefix(name, "resource/")
		resources("limits").carry(resource, kubernetesKilo(value.field("limit")))
		if !resources("requests").has(resource) {
			resources("requests").carry(resource, kubernetesKilo(value.field("request", "limit")))
		}
	case "os/linux/cpu-shares":
		resources("requests").set("cpu", r.sharesAsCPU(value))
	case "os/linux/oom-score-adj":
		if scope == imageScope && strings.HasPrefix(value.text(), "-") {
			r.warnf(value, "a negative score "+onlyManifestGrants)
		} else {
			owner.carry("oomScoreAdj", value)
		}
	case "os/linux/no-new-privileges":
		security().set("allowPrivilegeEscalation", value.made(boolKind, strconv.FormatBool(!r.boolean(value))))
	case "os/unix/sysctl":
		r.readSysctls(security(), value)
	case "os/linux/capabilities-retain-set", "os/linux/capabilities-remove-set":
		r.readCapabilitySet(
			security().child("capabilities", mapKind, value),
			strings.Contains(name, "retain"),
			value,
			scope,
		)
	default:
		r.readSyscallSet(security(), strings.Contains(name, "retain"), value, scope)
	}
}

func kubernetesKilo(amount place) place {
	if number, found := strings.CutSuffix(amount.text(), "K"); found {
		amount.node.text = number + "k"
	}
	return amount
}

// sharesAsCPU returns the request that gives the cgroup those shares.
func (d *decoder) sharesAsCPU(shares place) *node {
	const least, most = 2, 262144
	return shares.made(stringKind, strconv.FormatInt((d.integer(shares, least, most)*1000+1023)/1024, 10)+"m")
}

// readSysctls turns a map into the native list.
func (d *decoder) readSysctls(security *node, values place) {
	for _, e := range d.entries(values) {
		sysctl := keyPlace(values, e).made(mapKind, "").with("name", stringKind, e.key)
		sysctl.set("value", values.enter(e).pinned())
		security.child("sysctls", listKind, values).push(sysctl)
	}
}

func (r *appcReader) members(value place, section string) (set place, ok bool) {
	if !r.isMap(value) {
		return set, false
	}
	r.walkWithin(value, r.section(section), true)
	set = value.field("set")
	if !set.written() {
		r.errorf(set, "is required")
		return set, false
	}
	return set, r.expect(set, listKind, "a list")
}

func (r *appcReader) readCapabilitySet(capabilities *node, retain bool, value place, scope isolatorScope) {
	set, ok := r.members(value, "CapabilitySet")
	if !ok {
		return
	}
	if !retain {
		capabilities.carry("drop", set)
		return
	}
	set.removeItems(func(item place) bool {
		c, err := parseCapability(item.text())
		widens := scope == imageScope && err == nil && !slices.Contains(DefaultCapabilities(), c)
		if widens {
			r.warnf(item, "%s "+onlyManifestGrants, c)
		}
		return widens
	})
	capabilities.carry("add", set)
	capabilities.child("drop", listKind, set).push(set.made(stringKind, string(AllCapabilities)))
}
