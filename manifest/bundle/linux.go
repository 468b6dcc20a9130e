package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/document"
	"podinit/internal/ociversion"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

func (r *reader) readLinux(linux document.Place) {
	r.IsMap(linux)
	for _, namespace := range r.Maps(linux.Field("namespaces")) {
		switch kind := namespace.Field("type"); kind.Text() {
		case "pid", "network", "ipc", "uts", "mount", "cgroup":
		case "user", "time":
			r.Reject(kind, "a "+kind.Text()+" namespace is not supported", kind.Text() == "user")
		default:
			r.Errorf(kind, "must be one of pid, network, ipc, uts, mount, cgroup, user, time")
			r.Silence(linux.Field("namespaces"))
		}
	}
	if sysctls := linux.Field("sysctl"); sysctls.Written() {
		format.ReadSysctls(r.Decoder, r.pod.Child("securityContext", document.Map, sysctls), sysctls)
	}
	for _, name := range []string{"maskedPaths", "readonlyPaths"} {
		r.security().Child(name, document.List, linux.Field(name))
		r.security().Carry(name, linux.Field(name))
	}
	r.readSeccomp(linux.Field("seccomp"))
	if resources := linux.Field("resources"); r.IsMap(resources) {
		r.readResources(resources)
		r.readDeviceRules(resources.Field("devices"))
	}
}

// readSeccomp copies the filter, since Docker's format extends the bundle's.
func (r *reader) readSeccomp(filter document.Place) {
	choice := r.security().Child("seccompProfile", document.Map, filter)
	if !r.IsMap(filter) {
		choice.With("type", document.String, string(manifest.Unconfined))
		return
	}
	var checked specs.LinuxSeccomp
	err := json.Unmarshal(filter.Node.AppendJSON(nil), &checked)
	if err, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		r.Errorf(filter, "`%s` cannot hold this %s", err.Field, err.Value)
	} else if checked.DefaultAction == "" {
		r.Errorf(filter.Field("defaultAction"), "is required")
	}
	text, err := json.Marshal(checked)
	if err != nil {
		r.Errorf(filter, "%v", err)
	}
	choice.With("type", document.String, string(manifest.Inline)).With("profile", document.String, string(text))
}

// amount reads a limit, for which anything below 1 means none.
func (r *reader) amount(at document.Place) int64 {
	if !at.Written() {
		return 0
	}
	return max(0, r.Integer(at, -1, 1<<62))
}

// readResources turns the cgroup settings into the app's limits and requests.
func (r *reader) readResources(at document.Place) {
	set := func(list, resource string, amount *document.Node) {
		r.app.Child("resources", document.Map, at).Child(list, document.Map, at).Set(resource, amount)
	}
	copyAmount := func(list, resource string, from document.Place) {
		if amount := r.amount(from); amount > 0 {
			set(list, resource, from.Made(document.Number, strconv.FormatInt(amount, 10)))
		}
	}
	memory, cpu, pids := at.Field("memory"), at.Field("cpu"), at.Field("pids")
	for _, group := range []document.Place{memory, cpu, pids} {
		r.IsMap(group)
	}
	copyAmount("limits", "memory", memory.Field("limit"))
	copyAmount("requests", "memory", memory.Field("reservation"))
	if tasks := pids.Field("limit"); tasks.Text() == "0" && ociversion.ZeroPidsIsALimit(r.version()) {
		// As in runc, that leaves room for the first process.
		set("limits", "pids", tasks.Made(document.Number, "1"))
	} else {
		copyAmount("limits", "pids", tasks)
	}
	swap, limit := memory.Field("swap"), r.amount(memory.Field("limit"))
	asksForSwap := r.amount(swap) > 0 || (limit > 0 && swap.Text() == "-1")
	if asksForSwap && r.amount(swap) != limit {
		r.Refuse(swap, "an app with a memory limit gets no swap, so this must equal `limit`", limit == 0)
	}
	if r.amount(cpu.Field("shares")) > 0 {
		set("requests", "cpu", format.SharesAsCPU(r.Decoder, cpu.Field("shares")))
	}
	const defaultPeriod = 100_000
	if quota, period := r.amount(cpu.Field("quota")), cmp.Or(r.amount(cpu.Field("period")), defaultPeriod); quota > 0 {
		set("limits", "cpu",
			cpu.Field("quota").Made(document.Number, strconv.FormatFloat(float64(quota)/float64(period), 'f', 6, 64)))
	}
}

// readDeviceRules accepts those that say what podinit does: deny all but the usual few.
func (r *reader) readDeviceRules(rules document.Place) {
	usual := []string{"1:3", "1:5", "1:7", "1:8", "1:9", "5:0", "5:1", "5:2", "136:", "136:-1"}
	for _, rule := range r.Maps(rules) {
		isUsual := rule.Field("type").Text() == "c" &&
			slices.Contains(usual, rule.Field("major").Text()+":"+rule.Field("minor").Text())
		if allow := r.OptionalBool(rule.Field("allow")); allow != isUsual {
			r.Refuse(rule,
				"an app can use null, zero, full, random, urandom, tty and its own ptys, and no other device", !allow)
		}
	}
}
