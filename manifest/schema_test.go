package manifest_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"podinit/manifest/schema"
)

// schemaChecker returns a function that holds a JSON or YAML manifest to the schema.
func schemaChecker(t *testing.T) func(text string) error {
	t.Helper()
	text, err := schema.Generate()
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("podinit.json", document) != nil {
		t.Fatalf("the schema is not JSON: %v", err)
	}
	compiled, err := compiler.Compile("podinit.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(tree(t, text).AppendJSON(nil)))
		if err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(instance)
	}
}

func TestSchemaAcceptsWhatLoads(t *testing.T) {
	check := schemaChecker(t)
	full := readFile(t, "testdata/full.yaml")
	texts := []string{
		full,
		readFile(t, "testdata/full.json"),
		toJSON(t, loadWith(t, full, inTestdata(t, "pod.yaml")).Redacted()),
		toJSON(t, load(t, readFile(t, kubernetesSample)).Redacted()),
		"{apps: [{name: a, command: [run], workingDir: null, role: null, backoff: null}], " +
			"volumes: [{name: v, emptyDir: null}]}",
	}
	for _, example := range examples(t, referencePage) {
		texts = append(texts, example.text)
	}
	// The schema lists each word's documented spellings, not its every folding.
	documented := strings.NewReplacer("oneForAll", "one_for_all")
	for seed := range uint64(200) {
		text := documented.Replace(randomManifest(rand.New(rand.NewPCG(seed, 0))))
		if _, _, err := loadFrom(strings.NewReader(text), inMemory("pod.yaml")); err == nil {
			texts = append(texts, text)
		}
	}
	for _, text := range texts {
		if err := check(text); err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
		}
	}
}

func TestSchemaRefusesWhatLoadRefuses(t *testing.T) {
	check := schemaChecker(t)
	texts := []string{
		"{}",
		"{apps: {}}",
		"{apps: [{command: [x]}]}",
		"{apps: [{name: A, command: [x]}]}",
		"{groups: [{name: g}]}",
		"{groups: [{name: g, members: [{name: a, comand: [x]}]}]}",
	}
	for _, field := range []string{
		"version: 2", "exitPolicy: sometimes", "uid: x", "appcManifest: eA==", "hostNetwork: 1", "maxRestarts: -1",
		"maxRestarts: 1.5", "activeDeadlineSeconds: 5s", "volumes: [{name: v, hostPath: {}}]",
		"volumes: [{name: v, emptyDir: {mode: rwx}}]",
		"volumes: [{name: v, files: {items: [{path: a, content: {hex: 00}}]}}]", "labels: {a: [b]}",
	} {
		texts = append(texts, "{apps: [{name: a, command: [x]}], "+field+"}")
	}
	for _, field := range []string{
		"args: run it", "resolved: {}", "env: [A=1]", "env: {A: [1]}", "ports: [{containerPort: 70000}]",
		"rlimits: {files: 1}", "rlimits: {nofile: {soft: 1}}", "rlimits: {nofile: lots}",
		"resources: {limits: {memory: 64MB}}", "oomScoreAdj: 1001", "readinessProbe: {}",
		"livenessProbe: {exec: {command: [x]}, tcpSocket: {port: 1}}", "lifecycle: {preStop: {tcpSocket: {port: 1}}}",
		"securityContext: {capabilities: {add: [FLY]}}", "securityContext: {runAsUser: root}",
	} {
		texts = append(texts, "{apps: [{name: a, command: [x], "+field+"}]}")
	}
	for _, text := range texts {
		if _, _, err := loadFrom(strings.NewReader(text), inMemory("pod.yaml")); err == nil {
			t.Errorf("Load accepts %s", text)
		}
		if check(text) == nil {
			t.Errorf("the schema accepts %s", text)
		}
	}
}
