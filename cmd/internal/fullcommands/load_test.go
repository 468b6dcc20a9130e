package fullcommands

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	podUsingSecret = `
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  restartPolicy: Never
  nodeSelector: {disk: ssd}
  containers:
  - name: web
    image: web:1
    args: [$(TOKEN)]
    envFrom: [{secretRef: {name: keys}}]
    env: [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
    volumeMounts: [{name: keys, mountPath: /keys}]
  volumes: [{name: keys, secret: {secretName: keys}}]
`
	secretOfPod = "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {TOKEN: s3cret}}"
)

func enterManifestFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"pod.yaml": podUsingSecret, "secret.yaml": secretOfPod,
		"job.yaml":    "{apiVersion: batch/v1, kind: Job, metadata: {name: once}}",
		"strict.yaml": "allow: {hostPaths: false}",
		"web.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, " +
			"spec: {replicas: 4, selector: {matchLabels: {a: b}}, " +
			"template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: i}]}}}}",
		"tty.yaml":  "{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: i, tty: true}]}}",
		"good.yaml": "apps: [{name: a, command: [run]}]", "bad.yaml": "apps: [{name: a}]",
		"tool/config.json": `{"ociVersion": "1.0.2", "root": {"path": "."}, "process": {"args": ["sh"]}, ` +
			`"linux": {"namespaces": [{"type": "pid"}]}}`,
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOperands(t *testing.T) {
	enterManifestFolder(t)
	for _, c := range []struct {
		commandLine, stdout, stderr string
		code                        int
	}{
		{"validate pod.yaml good.yaml secret.yaml tool",
			"pod.yaml: valid\ngood.yaml: valid\nsecret.yaml: valid\ntool/config.json: valid\n", "", 0},
		{"validate --config strict.yaml good.yaml web.yaml", "web.yaml: valid\n",
			`good.yaml:1:1: app "a": a root that is not an image is forbidden`, 125},
		{"plan --config strict.yaml good.yaml", "", "forbidden by the operator's allow.hostPaths", 125},
		{"plan web.yaml", "RollingUpdate, up to 1 extra and 1 unavailable", "", 0},
		{"validate bad.yaml good.yaml", "good.yaml: valid\n", "bad.yaml:1:8: apps[0].command: is required", 125},
		{"validate none.yaml good.yaml", "good.yaml: valid\n", "cannot read the manifest none.yaml", 125},
		{"validate pod.yaml", "",
			`pod.yaml:12:34: spec.containers[0].envFrom[0].secretRef.name: there is no Secret "keys"`, 125},
		{"validate tty.yaml", "", "tty: is not supported", 125},
		{"validate tty.yaml --lenient", "tty.yaml: valid\n", "warning: tty.yaml:1:69: spec.containers[0].tty", 0},
		{"plan pod.yaml - -o json", `"name": "web"`, "", 0},
		{"simulate pod.yaml secret.yaml job.yaml", "", "choose one with --workload: Pod/web, Job/once", 125},
		{"plan pod.yaml secret.yaml job.yaml --workload job/once", "",
			"spec: is required, with the pods' `template`", 125},
		{"simulate good.yaml secret.yaml", "", "cannot be combined", 125},
		{"plan good.yaml secret.yaml", "runs    pod/good\n  stores  secret/keys\n", "", 0},
		{"plan tool/", "pod tool\n", "", 0},
		{"plan .", "", "web.yaml:1:58: metadata.name: web is also the name of the pod or workload at pod.yaml:4", 125},
		{"simulate .", "", ". is a directory, and has no config.json", 125},
		{"plan", "", "plan needs a manifest", 125},
		{"simulate pod.yaml secret.yaml job.yaml --workload pod/web --exit web=3@1", "exit 3", "", 3},
		{"schema good.yaml", "", "schema takes no operands", 125},
	} {
		stdout, stderr, code := runOnManifest(secretOfPod, c.commandLine)
		stderrFits := strings.Contains(stderr, c.stderr) && (c.stderr != "" || stderr == "")
		if code != c.code || !strings.Contains(stdout, c.stdout) || !stderrFits {
			t.Errorf("%s: exit %d\nstdout: %s\nstderr: %s", c.commandLine, code, stdout, stderr)
		}
	}
}

func TestSchemaCommand(t *testing.T) {
	var schema struct{ Properties map[string]json.RawMessage }
	stdout, stderr, code := runOnManifest("", "schema")
	if err := json.Unmarshal([]byte(stdout), &schema); err != nil || code != 0 || schema.Properties["apps"] == nil {
		t.Errorf("exit %d, %v: %s", code, err, stderr)
	}
}
