package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func (r *bundleReader) readLinux(linux place) {
	r.isMap(linux)
	for _, namespace := range r.maps(linux.field("namespaces")) {
		switch kind := namespace.field("type"); kind.text() {
		case "pid", "network", "ipc", "uts", "mount", "cgroup":
		case "user", "time":
			r.reject(kind, "a "+kind.text()+" namespace is not supported", kind.text() == "user")
		default:
			r.errorf(kind, "must be one of pid, network, ipc, uts, mount, cgroup, user, time")
			r.silence(linux.field("namespaces").path)
		}
	}
	if sysctls := linux.field("sysctl"); sysctls.written() {
		r.readSysctls(r.pod.child("securityContext", mapKind, sysctls), sysctls)
	}
	for _, name := range []string{"maskedPaths", "readonlyPaths"} {
		r.security().child(name, listKind, linux.field(name))
		r.security().carry(name, linux.field(name))
	}
	r.readSeccomp(linux.field("seccomp"))
	if resources := linux.field("resources"); r.isMap(resources) {
		r.readResources(resources)
		r.readDeviceRules(resources.field("devices"))
	}
}

// readSeccomp copies the filter, since Docker's format extends the bundle's.
func (r *bundleReader) readSeccomp(filter place) {
	choice := r.security().child("seccompProfile", mapKind, filter)
	if !r.isMap(filter) {
		choice.with("type", stringKind, string(Unconfined))
		return
	}
	var checked specs.LinuxSeccomp
	err := json.Unmarshal(filter.node.appendJSON(nil), &checked)
	if fault, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		r.errorf(filter, "`%s` cannot hold this %s", fault.Field, fault.Value)
	} else if checked.DefaultAction == "" {
		r.errorf(filter.field("defaultAction"), "is required")
	}
	text, err := json.Marshal(checked)
	if err != nil {
		r.errorf(filter, "%v", err)
	}
	choice.with("type", stringKind, string(Inline)).with("profile", stringKind, string(text))
}

// amount reads a limit, for which anything below 1 means none.
func (r *bundleReader) amount(at place) int64 {
	if !at.written() {
		return 0
	}
	return max(0, r.integer(at, -1, 1<<62))
}

func (r *bundleReader) readResources(at place) {
	set := func(list, resource string, amount *node) {
		r.app.child("resources", mapKind, at).child(list, mapKind, at).set(resource, amount)
	}
	copyAmount := func(list, resource string, from place) {
		if amount := r.amount(from); amount > 0 {
			set(list, resource, from.made(numberKind, strconv.FormatInt(amount, 10)))
		}
	}
	memory, cpu, pids := at.field("memory"), at.field("cpu"), at.field("pids")
	for _, group := range []place{memory, cpu, pids} {
		r.isMap(group)
	}
	copyAmount("limits", "memory", memory.field("limit"))
	copyAmount("requests", "memory", memory.field("reservation"))
	copyAmount("limits", "pids", pids.field("limit"))
	if swap, limit := memory.field(
		"swap",
	), r.amount(
		memory.field("limit"),
	); (r.amount(swap) > 0 || (limit > 0 && swap.text() == "-1")) &&
		r.amount(swap) != limit {
		r.refuse(swap, "an app with a memory limit gets no swap, so this must equal `limit`", limit == 0)
	}
	if r.amount(cpu.field("shares")) > 0 {
		set("requests", "cpu", r.sharesAsCPU(cpu.field("shares")))
	}
	const defaultPeriod = 100_000
	if quota, period := r.amount(cpu.field("quota")), cmp.Or(r.amount(cpu.field("period")), defaultPeriod); quota > 0 {
		set(
			"limits",
			"cpu",
			cpu.field("quota").made(numberKind, strconv.FormatFloat(float64(quota)/float64(period), 'f', 6, 64)),
		)
	}
}

// readDeviceRules accepts those that say what podinit does: deny all but the usual few.
func (r *bundleReader) readDeviceRules(rules place) {
	usual := []string{"1:3", "1:5", "1:7", "1:8", "1:9", "5:0", "5:1", "5:2", "136:", "136:-1"}
	for _, rule := range r.maps(rules) {
		isUsual := rule.field("type").text() == "c" &&
			slices.Contains(usual, rule.field("major").text()+":"+rule.field("minor").text())
		if allow := r.flag(rule.field("allow")); allow != isUsual {
			r.refuse(
				rule,
				"an app can use null, zero, full, random, urandom, tty and its own ptys, and no other device",
				!allow,
			)
		}
	}
}
