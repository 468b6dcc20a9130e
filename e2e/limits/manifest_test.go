package limits

import "testing"

const (
	validate = "podinit validate in"
	doubling = "V#: $(V^)$(V^), "
)

func app(fields string) string { return "apps: [{name: a, command: [x], " + fields + "}]" }

func pod(spec, container string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {" + spec + " containers: [{name: a, image: i, " + container + "}]}}\n"
}

func workload(kind, spec, podSpec string) func() string {
	return once("{apiVersion: " + kind + ", metadata: {name: w}, spec: {" + spec +
		", template: {metadata: {labels: {a: b}}, spec: {" + podSpec + " containers: [{name: a, image: i}]}}}}")
}

func service(annotations, spec string) func() string {
	return once(
		"{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: s}, spec: {template: {metadata: {annotations: {" +
			annotations + "}}, spec: {" + spec + " containers: [{image: i}]}}}}",
	)
}

func TestManifestsPastALimit(t *testing.T) {
	const configMap = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: ...}}"
	runTrials(t, map[string]trial{
		"endless file":  {"podinit validate /dev/zero", nil, "larger than 4 MiB"},
		"endless stdin": {"yes | podinit run --root state -", nil, "larger than 4 MiB"},
		"deep JSON": {
			validate,
			text(times(5000, `{"a":`), once("1"), times(5000, "}")),
			"nested more than 200 deep",
		},
		"open brackets":    {validate, times(400_000, "["), "depth"},
		"deep YAML":        {validate, times(2_000_000, "- "), "depth"},
		"many JSON values": {validate, around(`{"apps": [...0]}`, 2_000_000, "0,"), "500000 values"},
		"many YAML values": {validate, around(`apps: [...0]`, 2_000_000, "0,"), "500000 values"},
		"many YAML pairs":  {validate, around(`apps: {...a}`, 2_000_000, "a,"), "500000 values"},
		"many documents":   {validate, times(600_000, "--- a\n"), "500000 values"},
		"aliases": {
			validate,
			around("x-0: &a0 x\n...", 60, "x-#: &a# [*a^, *a^]\n"),
			"expands to more than",
		},
		"apps": {
			validate,
			around("apps: [...]", 10_001, "{name: a#, command: [x]}, "),
			"at most 10000 apps",
		},
		"doubling values": {validate, around(app("env: {V0: x, ...}"), 64, doubling), "too long once expanded"},
		"doubling in all": {
			validate,
			text(
				around("x-app: &app {command: [x], env: {V0: x, ...", 16, doubling),
				times(20, "W#: $(V16), "),
				around("}}\napps: [...]", 4000, "{<<: *app, name: a#}, "),
			),
			"more than 64 MiB",
		},
		"one name set often": {
			validate,
			text(
				around(
					"apps: [{name: a, command: [x], env: [{name: V0, value: x}, ...",
					16,
					"{name: V#, value: $(V^)$(V^)}, ",
				),
				around("...]}]", 10_000, "{name: W, value: $(V16)}, "),
			),
			"more than 64 MiB",
		},
		"restart rules": {
			validate,
			around(
				app("restartPolicy: Never, restartPolicyRules: [...]"),
				21,
				"{action: Restart, exitCodes: {operator: In, values: [#]}}, ",
			),
			"20",
		},
		"name servers":   {validate, around("dnsConfig: {nameservers: [...]}\n"+app(""), 4, "10.0.0.#, "), "3"},
		"unknown fields": {validate, around(app("..."), 20_000, "k#: 1, "), "the rest are not shown"},
		"lenient fields": {
			"podinit validate --lenient in",
			around(pod("...", ""), 10_000, "unheard#: 1, "),
			"ignores at most 1000 fields",
		},
		"ConfigMap copies": {
			validate,
			text(
				around(pod("volumes: [...],", ""), 5000, "{name: v#, configMap: {name: c}}, "),
				around(configMap, 1_000_000, "x"),
			),
			"more than 32 MiB",
		},
		"annotation depth": {
			validate,
			around(
				"{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {podinit/spec: '...'}}, spec: {containers: [{name: a, image: i}]}}",
				400_000,
				"[",
			),
			"depth",
		},
		"replicas": {
			validate,
			workload("apps/v1, kind: Deployment", "replicas: 1001, selector: {matchLabels: {a: b}}", ""),
			"at most 1000",
		},
		"parallelism": {
			validate,
			workload("batch/v1, kind: Job", "parallelism: 1001, completions: 1001", "restartPolicy: Never,"),
			"at most 1000",
		},
		"failed indexes": {
			validate,
			workload(
				"batch/v1, kind: Job",
				"completionMode: Indexed, completions: 100001, backoffLimitPerIndex: 0",
				"restartPolicy: Never,",
			),
			"100000",
		},
		"instances":   {validate, service(`autoscaling.knative.dev/max-scale: "1001"`, ""), "1000"},
		"queue depth": {validate, service(`podinit/queue-depth: "100001"`, ""), "100000"},
		"concurrency": {validate, service("", "containerConcurrency: 1001,"), "1000"},
		"seconds": {
			validate,
			once(app("terminationGracePeriodSeconds: 1e10")),
			"terminationGracePeriodSeconds",
		},
		"endless restarts": {
			"podinit simulate --exit-each a=1@0 in",
			once(app("onFailure: restart, backoff: {initialSeconds: 0}")),
			"more than 1000 times",
		},
		"a long simulation": {
			"podinit simulate --exit-each a=1@1 --until 100000000 in",
			once(app("onFailure: restart")),
			"too long",
		},
	})
}

// Nothing but the limits on a file bounds these lists, so work on them must be linear.
func TestLargestManifests(t *testing.T) {
	const volumes, mounts = "{name: v#, emptyDir: {}}, ", "{name: v#, mountPath: /m/#}, "
	runTrials(t, map[string]trial{
		"chain of apps": {
			validate,
			around("apps: [{name: a0, command: [x]}, ...]", 9999, "{name: a#, command: [x], after: [a^]}, "),
			"",
		},
		"plan of a chain": {
			"podinit plan in >/dev/null",
			around("apps: [{name: a0, command: [x]}, ...]", 9999, "{name: a#, command: [x], after: [a^]}, "),
			"",
		},
		"one group": {
			"podinit simulate --exit a1=1@1 --until 5 in >/dev/null",
			around("groups: [{name: g, strategy: one_for_all, members: [...]}]", 9999, "{name: a#, command: [x]}, "),
			"",
		},
		"chain of groups": {
			validate,
			around("apps: [{name: g0, command: [x]}]\ngroups: [...]", 9999, "{name: g#, members: [g^]}, "),
			"",
		},
		"init apps": {
			validate,
			around("apps: [...{name: a, command: [x]}]", 9999, "{name: a#, role: init, command: [x]}, "),
			"",
		},
		"arguments": {validate, around(app("args: [...]"), 100_000, "a, "), ""},
		"variables": {validate, around(app("env: {...}"), 100_000, "V#: a, "), ""},
		"labels":    {validate, around("labels: {...}\n"+app(""), 249_000, "k#: a, "), ""},
		"ports": {
			validate,
			around(app("ports: [...]"), 40_000, "{name: p#, containerPort: #, hostPort: #}, "),
			"",
		},
		"volumes": {
			validate,
			text(around("volumes: [...]\n", 40_000, volumes), around(app("volumeMounts: [...]"), 40_000, mounts)),
			"",
		},
		"files": {
			validate,
			around("volumes: [{name: v, files: {items: [...]}}]\n"+app(""), 80_000, "{path: d#/f, content: x}, "),
			"",
		},
		"containers":      {validate, around(pod("initContainers: [...],", ""), 9999, "{name: a#, image: i}, "), ""},
		"Pod's variables": {validate, around(pod("", "env: [...]"), 50_000, "{name: V#, value: $(V)}, "), ""},
		"Pod's volumes": {
			validate,
			text(
				around("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {volumes: [...], ", 40_000, volumes),
				around("containers: [{name: a, image: i, volumeMounts: [...]}]}}", 40_000, mounts),
			),
			"",
		},
		"ConfigMap keys": {
			validate,
			around(
				pod(
					"volumes: [{name: v, configMap: {name: c}}],",
					"envFrom: [{configMapRef: {name: c}}]",
				)+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {...}}",
				100_000,
				"k#: a, ",
			),
			"",
		},
		"ConfigMaps": {
			validate,
			text(
				around(pod("", "envFrom: [...]"), 20_000, "{configMapRef: {name: c#}}, "),
				times(20_000, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c#}, data: {k#: a}}\n"),
			),
			"",
		},
		"large variables": {
			validate,
			text(
				around("x-app: &app {command: [x], env: {V0: x, ...", 16, doubling),
				times(20, "W#: $(V16), "),
				around("}}\napps: [...]", 20, "{<<: *app, name: a#}, "),
			),
			"",
		},
	})
}
