package manifest_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
	"podinit/manifest/workloads"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// testOptions add to Options where the one file is.
type testOptions struct {
	manifest.Options
	File, Dir string
}

func loadFrom(r io.Reader, opts testOptions) (pod *manifest.Pod, warnings manifest.Problems, err error) {
	text, err := manifest.Read(r)
	if err != nil {
		return nil, nil, err
	}
	return loader.Load([]manifest.Source{{File: opts.File, Dir: opts.Dir, Text: text}}, opts.Options, extras.Readers())
}

func parseText(text, file string) ([]*document.Node, error) {
	parsed, err := manifest.Source{File: file, Text: []byte(text)}.Parse()
	if err != nil {
		return nil, errors.New(err.Message)
	}
	return parsed.Documents, nil
}

func compile(t failer, template *manifest.Template) *workloads.Revision {
	t.Helper()
	revision, err := workloads.Compile(template)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return revision
}

func loadWith(t failer, text string, opts testOptions) *manifest.Pod {
	t.Helper()
	pod, _, err := loadFrom(strings.NewReader(text), opts)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	pod.UID = "" // It is random, and would keep equal pods from comparing so.
	return pod
}

func inMemory(file string) testOptions {
	return testOptions{File: file, Dir: "/pods", Options: manifest.Options{SkipFiles: true}}
}

// inTestdata can read the bundle that the full sample names.
func inTestdata(t failer, file string) testOptions {
	dir, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatalf("%v", err)
	}
	return testOptions{File: file, Dir: dir, Options: manifest.Options{SkipFiles: true}}
}

func load(t failer, text string) *manifest.Pod {
	t.Helper()
	return loadWith(t, text, inMemory("pod.yaml"))
}

// loadApp loads a pod of one app that has these extra fields.
func loadApp(t failer, fields string) *manifest.App {
	t.Helper()
	return load(t, "apps: [{name: a, command: [run], "+fields+"}]").Apps[0]
}

func toJSON[T any](t failer, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(text)
}

func expectJSON[T any](t failer, value T, want string) {
	t.Helper()
	if got := toJSON(t, value); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func expectProblem(t *testing.T, text, file, want string) {
	t.Helper()
	_, _, err := loadFrom(strings.NewReader(text), inTestdata(t, file))
	problems, _ := errors.AsType[manifest.Problems](err)
	if len(problems) != 1 || !strings.Contains(err.Error(), want) {
		t.Errorf("got %.300v, want one problem with %q", err, want)
	}
}

// tree parses the first document.
func tree(t failer, text string) *document.Node {
	t.Helper()
	documents, err := parseText(text, "")
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return documents[0]
}

func readFile(t failer, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(text)
}
