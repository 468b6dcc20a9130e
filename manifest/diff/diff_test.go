package diff_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/diff"
	"podinit/manifest/loader"
)

func load(t *testing.T, text string) *manifest.Pod {
	t.Helper()
	dir, err := filepath.Abs("../testdata")
	if err != nil {
		t.Fatal(err)
	}
	source := manifest.Source{File: "p", Dir: dir, Text: []byte(text)}
	pod, _, err := loader.Load([]manifest.Source{source}, manifest.Options{SkipFiles: true}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestTheFieldsAreNamed(t *testing.T) {
	const before = `
hostname: one
maxRestarts: 1
volumes: [{name: f, files: {items: [{path: a, content: old}]}}, {name: spare, emptyDir: {}}]
apps:
- {name: a, command: [x], env: {A: 1, B: 2}}
- {name: b, command: [y], volumeMounts: [{name: f, mountPath: /f}]}`
	for _, test := range []struct{ old, new, want string }{
		{"", "", "{[] [] map[] []}"},
		{"hostname: one", "hostname: two", "{[hostname] [] map[] []}"},
		{"maxRestarts: 1", "maxRestarts: 2", "{[] [maxRestarts] map[] []}"},
		{"A: 1, B: 2", "B: 3, C: 4", "{[] [] map[a:env.A, env.B, env.C] []}"},
		{"A: 1, B: 2", "B: 2, A: 1", "{[] [] map[a:env] []}"},
		{"[y]", "[y, z], env: {A: 1}", "{[] [] map[b:command, env.A] []}"},
		{"content: old", "content: new", "{[] [] map[b:volumes.f.files.items.a] [f]}"},
		{"name: spare", "name: other", "{[] [volumes.other volumes.spare] map[] []}"},
	} {
		got := diff.Compare(load(t, before), load(t, strings.Replace(before, test.old, test.new, 1)))
		if fmt.Sprint(got) != test.want {
			t.Errorf("%s to %s: got %v, want %s", test.old, test.new, got, test.want)
		}
	}
}

// A running pod is described in JSON, so any field that did not survive that would restart its app at each apply.
func TestEveryFieldSurvivesItsDescription(t *testing.T) {
	text, err := os.ReadFile("../testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	described, err := json.Marshal(load(t, string(text)))
	var running manifest.Pod
	if err == nil {
		err = json.Unmarshal(described, &running)
	}
	if got := fmt.Sprint(diff.Compare(&running, load(t, string(text)))); err != nil || got != "{[] [] map[] []}" {
		t.Errorf("got %s, %v", got, err)
	}
}
