package policy_test

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"
)

func oneOf[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// sometimes returns one of the fields about once in n draws, else nothing.
func sometimes(t *rapid.T, n int, fields ...string) string {
	if rapid.IntRange(0, 1<<16).Draw(t, "chance")%n != n-1 {
		return ""
	}
	return oneOf(t, fields...)
}

func flowMap(fields ...string) string {
	var kept []string
	for _, field := range fields {
		if field != "" {
			kept = append(kept, field)
		}
	}
	return "{" + strings.Join(kept, ", ") + "}"
}

// A podDrawer writes a random valid manifest. Apps are numbered as they are
// written and wait only for lower numbers, so there is never a cycle.
type podDrawer struct {
	t            *rapid.T
	apps, groups int
}

func drawManifest(t *rapid.T) string {
	d := &podDrawer{t: t}
	var apps, groups []string
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		if role := oneOf(t, "group", "main", "group", "init", "sidecar"); role == "group" {
			groups = append(groups, d.group(0, ""))
		} else {
			apps = append(apps, d.app(role, ""))
		}
	}
	if len(groups) == 0 {
		apps = append(apps, d.app("main", ""))
	}
	return flowMap(
		"apps: ["+strings.Join(apps, ",\n  ")+"]", "\ngroups: ["+strings.Join(groups, ",\n  ")+"]",
		sometimes(t, 4, "exitPolicy: onAnyFailure", "exitPolicy: onAny"),
		sometimes(t, 2, "restartPolicy: Always", "restartPolicy: OnFailure"),
		d.budget(4), d.backoff(), d.grace(),
		sometimes(t, 8, "activeDeadlineSeconds: 20"), sometimes(t, 6, "holdOnFailure: true"), sometimes(t, 3,
			"dialect: kubernetes"),
	)
}

func (d *podDrawer) budget(rarity int) string {
	return sometimes(d.t, rarity, "maxRestarts: 3", "maxRestarts: 2, withinSeconds: 2", "maxRestarts: 1",
		"maxRestarts: 0", "maxRestarts: 9, withinSeconds: 5")
}

func (d *podDrawer) backoff() string {
	return sometimes(d.t, 3, "backoff: {initialSeconds: 0}", "backoff: {initialSeconds: 1, maxSeconds: 4}")
}

func (d *podDrawer) grace() string {
	return sometimes(d.t, 3, "terminationGracePeriodSeconds: 5", "terminationGracePeriodSeconds: 1",
		"terminationGracePeriodSeconds: 0")
}

// standing draws the fields of a member of a group.
func (d *podDrawer) standing(mayBeSignificant bool) string {
	restart := oneOf(d.t, "permanent", "transient", "permanent", "temporary")
	if mayBeSignificant && restart != "permanent" {
		restart += sometimes(d.t, 2, ", significant: true")
	}
	return "restartPolicy: " + restart
}

func (d *podDrawer) group(depth int, standing string) string {
	t, name := d.t, fmt.Sprintf("name: g%d", d.groups)
	d.groups++
	shutdown := sometimes(t, 3, "autoShutdown: any_significant", "autoShutdown: all_significant")
	var members []string
	for range rapid.IntRange(1, 3).Draw(t, "members") {
		if depth < 2 && oneOf(t, false, true, false) {
			members = append(members, d.group(depth+1, d.standing(shutdown != "")))
		} else {
			members = append(members,
				d.app("main", sometimes(t, 1, d.standing(shutdown != ""), d.standing(shutdown != ""), "")))
		}
	}
	return flowMap(name, standing, shutdown, "strategy: "+oneOf(t, "one_for_all", "rest_for_one", "one_for_one"),
		d.budget(1), d.backoff(), "members: [\n    "+strings.Join(members, ",\n    ")+"]")
}

func (d *podDrawer) app(role, standing string) string {
	t := d.t
	fields := []string{
		fmt.Sprintf("name: a%d, command: [x], role: %s", d.apps, role), standing, d.budget(5), d.backoff(), d.grace(),
	}
	if d.apps > 0 {
		earlier := rapid.IntRange(0, d.apps-1)
		one, other := earlier.Draw(t, "after"), earlier.Draw(t, "after")
		fields = append(fields,
			sometimes(t, 3, fmt.Sprintf("after: [a%d]", one), fmt.Sprintf("after: [a%d, a%d]", one, other)))
	}
	d.apps++
	if standing == "" {
		fields = append(fields,
			sometimes(t, 2, "onFailure: restart", "onFailure: restartAll", "onFailure: nothing", "onFailure: stopPod"))
	}
	fields = append(fields, sometimes(t, 5,
		"restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1]}}]",
		"restartPolicyRules: [{action: restartAll, exitCodes: {operator: NotIn, values: [0, 1]}}]"))
	if role != "init" {
		const probe = "Probe: {exec: {command: [x]}, periodSeconds: 1, failureThreshold: 1"
		fields = append(fields, sometimes(t, 5, "startup"+probe+"}"),
			sometimes(t, 5, "readiness"+probe+"}", "readiness"+probe+", successThreshold: 2, initialDelaySeconds: 1}"),
			sometimes(t, 5, "liveness"+probe+"}", "liveness"+probe+", terminationGracePeriodSeconds: 3}"))
	}
	var hooks []string
	for _, kind := range []string{"preStart", "postStart", "preStop", "postStop"} {
		hooks = append(hooks, sometimes(t, 5, kind+": {exec: {command: [x]}}"))
	}
	return flowMap(append(fields, "lifecycle: "+flowMap(hooks...))...)
}
