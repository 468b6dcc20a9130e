package appc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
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

// readIsolators reads a list of isolators into the pod or app that owns it. It warns of those that it ignores, as appc
// demands.
func (r *reader) readIsolators(owner *document.Node, list document.Place, scope isolatorScope) {
	seen := map[string]string{}
	for _, isolator := range r.Maps(list) {
		r.WalkIsolating(isolator, "Isolator")
		at, value := isolator.Field("name"), isolator.Field("value")
		name := at.Text()
		subject := strings.NewReplacer("-retain-", "", "-remove-", "").Replace(name)
		switch {
		case r.Full():
		case name == "":
			r.Errorf(at, "is required")
		case !slices.Contains(isolatorNames(scope), name):
			r.Warnf(at, "the isolator %s is ignored%s", name, whyIgnored(name, scope))
		case seen[subject] != "":
			r.Errorf(at, "cannot be used with the earlier %s; keep one", seen[subject])
		case !value.Written():
			r.Errorf(value, "is required")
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
		return cmp.Or(document.DidYouMean(name, isolatorNames(scope)), ": podinit cannot enforce it")
	}
}

// readIsolator writes the native fields for one isolator that podinit enforces.
func (r *reader) readIsolator(owner *document.Node, name string, value document.Place, scope isolatorScope) {
	security := func() *document.Node { return owner.Child("securityContext", document.Map, value) }
	resources := func(list string) *document.Node {
		return owner.Child("resources", document.Map, value).Child(list, document.Map, value)
	}
	switch name {
	case "resource/cpu", "resource/memory":
		if !r.IsMap(value) {
			return
		}
		r.WalkIsolating(value, "Amounts")
		resource := strings.TrimPrefix(name, "resource/")
		resources("limits").Carry(resource, kubernetesKilo(value.Field("limit")))
		if !resources("requests").Has(resource) {
			resources("requests").Carry(resource, kubernetesKilo(value.FirstOf("request", "limit")))
		}
	case "os/linux/cpu-shares":
		resources("requests").Set("cpu", format.SharesAsCPU(r.Decoder, value))
	case "os/linux/oom-score-adj":
		if scope == imageScope && strings.HasPrefix(value.Text(), "-") {
			r.Warnf(value, "a negative score "+onlyManifestGrants)
		} else {
			owner.Carry("oomScoreAdj", value)
		}
	case "os/linux/no-new-privileges":
		security().Set("allowPrivilegeEscalation", value.Made(document.Bool, strconv.FormatBool(!r.Bool(value))))
	case "os/unix/sysctl":
		format.ReadSysctls(r.Decoder, security(), value)
	case "os/linux/capabilities-retain-set", "os/linux/capabilities-remove-set":
		r.readCapabilitySet(security().Child("capabilities", document.Map, value), strings.Contains(name, "retain"),
			value, scope)
	default:
		r.readSyscallSet(security(), strings.Contains(name, "retain"), value, scope)
	}
}

func kubernetesKilo(amount document.Place) document.Place {
	if number, found := strings.CutSuffix(amount.Text(), "K"); found {
		amount.Node.Text = number + "k"
	}
	return amount
}

func (r *reader) members(value document.Place, section string) (set document.Place, ok bool) {
	if !r.IsMap(value) {
		return set, false
	}
	r.WalkIsolating(value, section)
	set = value.Field("set")
	if !set.Written() {
		r.Errorf(set, "is required")
		return set, false
	}
	return set, r.Expect(set, document.List, "a list")
}

func (r *reader) readCapabilitySet(
	capabilities *document.Node, retain bool, value document.Place, scope isolatorScope,
) {
	set, ok := r.members(value, "CapabilitySet")
	if !ok {
		return
	}
	if !retain {
		capabilities.Carry("drop", set)
		return
	}
	set.RemoveItems(func(item document.Place) bool {
		c, err := manifest.ParseCapability(item.Text())
		widens := scope == imageScope && err == nil && !slices.Contains(manifest.DefaultCapabilities(), c)
		if widens {
			r.Warnf(item, "%s "+onlyManifestGrants, c)
		}
		return widens
	})
	capabilities.Carry("add", set)
	capabilities.Child("drop", document.List, set).Push(set.Made(document.String, string(manifest.AllCapabilities)))
}
