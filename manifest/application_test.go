package manifest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
	"podinit/manifest/workloads"
)

// A revision stores its own object and those that it uses, cut out of their file. They must make the same pods.
func TestAWorkloadKeepsOnlyItsOwnObjects(t *testing.T) {
	const (
		web = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: LABELS},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {hostIPC: no,
   volumes: [{name: v, configMap: {name: settings, defaultMode: 0400}}],
   containers: [{name: a, image: i, args: ["é\t\"", "yes", 'a: b, [c]'], volumeMounts: [{name: v, mountPath: /v}]}]}}}}`
		settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {k: "--- \n\x7f"}}`
		unused   = `{apiVersion: v1, kind: Secret, metadata: {name: keys, labels: &l {c: d}}, stringData: {k: hunter2}}`
	)
	plain, aliased := strings.Replace(web, "LABELS", "{c: d}", 1), strings.Replace(web, "LABELS", "*l", 1)
	documents := strings.Join([]string{unused, settings, plain}, "\n--- # next\n")
	want := storedSample(t, settings+"\n---\n"+plain)
	for name, text := range map[string]string{
		"documents":       documents,
		"CRLF":            strings.ReplaceAll(documents, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(documents, "\n", "\r"),
		"content on ---":  "--- " + unused + "\n--- " + settings + "\n--- " + plain,
		"directives":      "%YAML 1.2\n---\n" + settings + "\n...\n%YAML 1.2\n---\n" + plain + "\n...\n---\n" + unused,
		"list with alias": "apiVersion: v1\nkind: List\nitems:\n- " + unused + "\n- " + settings + "\n- " + aliased,
		"typed list": unused + "\n---\n" + plain + "\n---\napiVersion: v1\nkind: ConfigMapList\nitems:\n- " +
			strings.Replace(settings, "apiVersion: v1, kind: ConfigMap, ", "", 1),
	} {
		if got := storedSample(t, text); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}

// storedSample returns the JSON of the pod that the only workload's stored template makes.
func storedSample(t *testing.T, text string) string {
	t.Helper()
	sources := []manifest.Source{{File: "all.yaml", Text: []byte(text)}}
	applications, _, err := loader.LoadApplications(sources, extras.ApplicationOptions(manifest.Options{}))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	template := applications[0].Workloads[0].Template
	for _, file := range template.Files {
		if strings.Contains(string(file.Text), "hunter2") {
			t.Errorf("the template has a Secret that it does not use: %q", file.Text)
		}
	}
	revision, err := workloads.Compile(template.WithImages(map[string]*manifest.Image{"i": {Entrypoint: []string{"x"}}}))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	pod, err := json.Marshal(revision.Sample)
	if err != nil {
		t.Fatal(err)
	}
	return string(pod)
}

func TestOnlyAReadOnlyMountMayAskForPropagation(t *testing.T) {
	for readOnly, isAccepted := range map[string]bool{"true": true, "false": false} {
		text := `{apiVersion: v1, kind: Pod, spec: {volumes: [{name: v}], containers: [{name: a, image: i,
  volumeMounts: [{name: v, mountPath: /v, mountPropagation: HostToContainer, readOnly: ` + readOnly + `}]}]}}`
		_, warnings, err := loader.Load([]manifest.Source{{File: "p.yaml", Text: []byte(text)}}, manifest.Options{}, nil)
		if isAccepted != (err == nil) || isAccepted != strings.Contains(warnings.Error(), "mountPropagation") {
			t.Errorf("readOnly %s: warnings %v, error %v", readOnly, warnings, err)
		}
	}
}
