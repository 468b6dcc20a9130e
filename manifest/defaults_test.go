package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"podinit/manifest"
)

func TestDefaults(t *testing.T) {
	const backoff = `"backoff":{"initialSeconds":0.1,"maxSeconds":30,"resetSeconds":60}`
	expectJSON(t, load(t, "{volumes: [{name: v}], apps: [{name: a, command: [run]}]}"),
		`{"version":1,"name":"pod","namespace":"default","exitPolicy":"untilAll",`+backoff+
			`,"terminationGracePeriodSeconds":30,"hostname":"pod",`+
			`"volumes":[{"name":"v","emptyDir":{"mode":"0755"}}],`+
			`"apps":[{"name":"a","role":"main","command":["run"],"workingDir":"/",`+
			`"securityContext":{"seccompProfile":{"type":"RuntimeDefault"}},`+
			`"onExit":"nothing","onFailure":"nothing","restartPolicy":"Never",`+backoff+
			`,"lifecycle":{"stopSignal":"SIGTERM"},`+
			`"terminationGracePeriodSeconds":30,"terminationMessagePath":"/dev/termination-log",`+
			`"terminationMessagePolicy":"FallbackToLogsOnError"}]}`)
}

func TestHostNetworkKeepsTheHostsName(t *testing.T) {
	expectJSON(t, load(t, "{hostNetwork: true, apps: [{name: a, command: [run]}]}").Hostname, `""`)
}

func TestProbeDefaultsAndPortNames(t *testing.T) {
	app := loadApp(t,
		`ports: [{containerPort: 1}, {name: http, containerPort: 8080}],
			readinessProbe: {httpGet: {port: http, path: up}},
		livenessProbe: {grpc: {port: http}, periodSeconds: 0}, lifecycle: {preStop: {httpGet: {port: http}}}`)
	const timing = `"periodSeconds":10,"timeoutSeconds":1,"successThreshold":1,"failureThreshold":3}`
	expectJSON(t, app.Ports[0], `{"containerPort":1,"protocol":"TCP","count":1}`)
	expectJSON(t, app.Probe(manifest.Readiness), `{"httpGet":{"port":"8080","path":"/up","scheme":"HTTP"},`+timing)
	expectJSON(t, app.Probe(manifest.Liveness), `{"grpc":{"port":"8080"},`+timing)
	expectJSON(t, app.Hook(manifest.PreStop), `{"httpGet":{"port":"8080","path":"/","scheme":"HTTP"}}`)
}

func TestPodIsNamedAfterItsFile(t *testing.T) {
	for file, want := range map[string]string{
		"pods/shop.json":                 "shop",
		"My Shop_v1.2.YAML":              "my-shop-v1-2",
		"店.yaml":                         "pod",
		"":                               "pod",
		strings.Repeat("a", 62) + "-b.y": strings.Repeat("a", 62),
	} {
		if got := loadWith(t, `{"apps": [{"name": "a", "command": ["run"]}]}`, inMemory(file)).Name; got != want {
			t.Errorf("%q names the pod %q, want %q", file, got, want)
		}
	}
}

func TestReactionPrecedence(t *testing.T) {
	const grouped = "groups: [{name: g, members: [a]}], "
	for _, c := range []struct {
		pod, app          string
		onExit, onFailure manifest.Reaction
		temporary         bool
	}{
		{"", "", manifest.Nothing, manifest.Nothing, true},
		{"restartPolicy: Always, ", "", manifest.Restart, manifest.Restart, false},
		{"execPolicy: runToCompletion, ", "", manifest.Nothing, manifest.Restart, false},
		{"restartPolicy: Always, ", "restartPolicy: Never", manifest.Nothing, manifest.Nothing, true},
		{"restartPolicy: Never, ", "execPolicy: runForever", manifest.Restart, manifest.Restart, false},
		{"restartPolicy: Always, ", "onExit: nothing", manifest.Nothing, manifest.Nothing, true},
		{"restartPolicy: Always, ", "onFailure: stopPod", manifest.Restart, manifest.StopPod, false},
		{"", "onFailure: restart", manifest.Nothing, manifest.Restart, false},
		{"", "onExit: restartAll", manifest.RestartAll, manifest.RestartAll, false},
		{"", "onExit: stopPod, onFailure: restart", manifest.StopPod, manifest.Restart, false},
		{"", "role: sidecar", manifest.Restart, manifest.Restart, false},
		{"restartPolicy: Never, ", "role: sidecar", manifest.Restart, manifest.Restart, false},
		{"", "role: init", manifest.Nothing, manifest.Nothing, true},
		{"restartPolicy: Always, ", "role: init", manifest.Nothing, manifest.Restart, false},
		{grouped, "", manifest.Restart, manifest.Restart, false},
		{grouped, "restartPolicy: transient", manifest.Nothing, manifest.Restart, false},
		{grouped, "restartPolicy: temporary", manifest.Nothing, manifest.Nothing, true},
		{grouped + "restartPolicy: OnFailure, ", "", manifest.Nothing, manifest.Restart, false},
	} {
		app := load(t,
			fmt.Sprintf("{%sapps: [{name: a, command: [run], %s}, {name: b, command: [run]}]}", c.pod, c.app)).Apps[0]
		if app.OnExit != c.onExit || app.OnFailure != c.onFailure || app.Temporary() != c.temporary {
			t.Errorf("%+v: got %s, %s, %v", c, app.OnExit, app.OnFailure, app.Temporary())
		}
	}
}

func TestAlternativeSpellings(t *testing.T) {
	const pod = "{%s, apps: [{name: a, command: [run], %s}], groups: [{name: g, members: [a], %s}]}"
	for _, pair := range [][2][3]string{
		{{"maxRestartTimes: 3", "maxRestartTimesOnFailure: 2", ""}, {"maxRestarts: 3", "maxRestarts: 2", ""}},
		{{"execPolicy: runForever", "execPolicy: runOnce", ""}, {"restartPolicy: Always", "restartPolicy: Never", ""}},
		{{"restartPolicy: permanent", "restartPolicy: on-failure", ""},
			{"restartPolicy: Always", "restartPolicy: OnFailure", ""}},
		{{"exitPolicy: on_any_failure", "onExit: StopPod", ""}, {"exitPolicy: onAnyFailure", "onExit: stopPod", ""}},
		{
			{"version: 1", "", "restart_strategy: oneForAll, max_restarts: 4, max_time: 60, auto_shutdown: never"},
			{"version: 1", "", "strategy: one_for_all, maxRestarts: 4, withinSeconds: 60"},
		},
		{
			{"version: 1", "lifecycle: {stopSignal: quit}, securityContext: {capabilities: {add: [cap_net_admin]}}",
				""},
			{"version: 1", "lifecycle: {stopSignal: SIGQUIT}, securityContext: {capabilities: {add: [NET_ADMIN]}}", ""},
		},
		{{"version: 1", "env: {A: 1}, rlimits: {core: -1}", ""},
			{"version: 1", `env: [{name: A, value: "1"}], rlimits: {core: {soft: unlimited, hard: unlimited}}`, ""}},
	} {
		other, usual := pair[0], pair[1]
		expectJSON(t, load(t, fmt.Sprintf(pod, other[0], other[1], other[2])),
			toJSON(t, load(t, fmt.Sprintf(pod, usual[0], usual[1], usual[2]))))
	}
}

func TestGroupBudgets(t *testing.T) {
	for fields, want := range map[string]string{
		"":                                  "1 in 5",
		"withinSeconds: 60":                 "1 in 60",
		"maxRestarts: 3":                    "3 in null",
		"max_restarts: 3":                   "3 in 5",
		"maxRestarts: 0, withinSeconds: 10": "0 in 10",
	} {
		group := load(t, "{apps: [{name: a, command: [run]}], groups: [{name: g, members: [a], "+fields+"}]}").Groups[0]
		if got := toJSON(t, group.MaxRestarts) + " in " + toJSON(t, group.WithinSeconds); got != want {
			t.Errorf("{%s} allows %s, want %s", fields, got, want)
		}
	}
}

func TestBackoffInheritance(t *testing.T) {
	pod := load(t, `
backoff: {initialSeconds: 2, resetSeconds: 9}
apps:
  - {name: inherits, command: [run]}
  - {name: high-start, command: [run], backoff: {initialSeconds: 45}}
  - {name: low-ceiling, command: [run], backoff: {maxSeconds: 1}}
  - {name: no-delay, command: [run], backoff: {initialSeconds: 0}}
  - {name: member, command: [run]}
  - {name: member-that-asks, command: [run], backoff: {}}
groups:
  - {name: plain, members: [member]}
  - {name: asks, members: [member-that-asks], backoff: {maxSeconds: 4}}
`)
	var got []string
	show := func(b *manifest.Backoff) {
		if b == nil {
			got = append(got, "off")
		} else {
			got = append(got, fmt.Sprint(*b.InitialSeconds, *b.MaxSeconds, *b.ResetSeconds))
		}
	}
	for _, app := range pod.Apps {
		show(app.Backoff)
	}
	for _, group := range pod.Groups {
		show(group.Backoff)
	}
	expectJSON(t, got, `["2 30 9","45 45 9","1 1 9","0 30 9","off","2 30 9","off","2 4 9"]`)
}

func TestSecurityContextInheritance(t *testing.T) {
	pod := load(t, `
securityContext: {runAsUser: 5, runAsGroup: 6, runAsNonRoot: true, seccompProfile: {type: Localhost,
  localhostProfile: /p}}
apps:
  - {name: a, command: [run]}
  - {name: b, command: [run], securityContext: {runAsUser: 0, runAsNonRoot: false, privileged: true}}
`)
	expectJSON(t, pod.Apps[0].SecurityContext,
		`{"runAsUser":5,"runAsGroup":6,"runAsNonRoot":true,"seccompProfile":{"type":"Localhost",`+
			`"localhostProfile":"/p"}}`)
	expectJSON(t, pod.Apps[1].SecurityContext,
		`{"runAsUser":0,"runAsGroup":6,"runAsNonRoot":false,"privileged":true,"seccompProfile":{"type":"Unconfined"}}`)
}

func TestCPURequestDefaultsToTheLimit(t *testing.T) {
	expectJSON(t, loadApp(t, "resources: {limits: {cpu: 0.5, memory: 1Gi}}").Resources.Requests, `{"cpu":"0.5"}`)
}

func TestCanPtrace(t *testing.T) {
	for context, want := range map[string]bool{
		"":                                  false,
		"capabilities: {add: [SYS_PTRACE]}": true,
		"capabilities: {add: [ALL]}":        true,
		"capabilities: {add: [SYS_PTRACE], drop: [ALL]}": true,
		"capabilities: {add: [ALL], drop: [SYS_PTRACE]}": false,
		"capabilities: {add: [ALL], drop: [ALL]}":        false,
		"capabilities: {add: [ALL]}, privileged: true":   false,
	} {
		if got := loadApp(t, "securityContext: {"+context+"}").SecurityContext.CanPtrace(); got != want {
			t.Errorf("{%s}: got %v", context, got)
		}
	}
}
