package manifest_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"podinit/manifest"
	"podinit/manifest/container"
	"podinit/manifest/workloads"
)

// transcriptInputs returns the input of each directive in a file of transcripts.
func transcriptInputs(f *testing.F, file, command string) (inputs []string) {
	for _, directive := range strings.Split(readFile(f, file), "\n"+command)[1:] {
		_, rest, _ := strings.Cut(directive, "\n")
		input, _, _ := strings.Cut(rest, "----\n")
		inputs = append(inputs, input)
	}
	if len(inputs) == 0 {
		f.Fatalf("%s has no %s", file, command)
	}
	return inputs
}

// checkProblems holds each to one printable line with a position.
func checkProblems(t *testing.T, warnings manifest.Problems, err error) {
	t.Helper()
	problems, _ := errors.AsType[manifest.Problems](err)
	if err != nil && len(problems) == 0 {
		t.Fatalf("the error has no position: %v", err)
	}
	for _, p := range append(problems, warnings...) {
		line := p.String()
		if p.Line < 1 || p.Column < 1 || p.Message == "" || !utf8.ValidString(line) ||
			strings.ContainsFunc(line, unicode.IsControl) {
			t.Fatalf("malformed problem %q", line)
		}
	}
}

// FuzzWorkload holds that whatever is accepted can be stored, and then makes sound pods.
func FuzzWorkload(f *testing.F) {
	for _, kind := range []string{"deployment", "job", "knative"} {
		f.Add(readFile(f, "../examples/"+kind+".yaml"))
	}
	for _, input := range transcriptInputs(f, "testdata/transcripts/knative", "validate") {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, text string) {
		opts := inMemory("pod.yaml")
		opts.Workloads, opts.Lenient = true, len(text)%2 == 1
		sample, warnings, err := loadFrom(strings.NewReader(text), opts)
		checkProblems(t, warnings, err)
		if err != nil || sample.Workload() == nil {
			return
		}
		w, images := sample.Workload(), map[string]*manifest.Image{}
		for _, app := range sample.Apps {
			images[app.Image] = &manifest.Image{Cmd: []string{"run"}, User: "1"}
		}
		if sample.UseImages(images) != nil {
			return
		}
		w.Template.KeepImages(sample)
		var stored manifest.Workload
		var template manifest.Template
		err = errors.Join(
			json.Unmarshal([]byte(toJSON(t, w)), &stored),
			json.Unmarshal([]byte(toJSON(t, w.Template)), &template),
		)
		if err != nil {
			t.Fatal(err)
		}
		expectJSON(t, &stored, toJSON(t, w))
		revision := compile(t, &template)
		expectJSON(t, revision.Sample, toJSON(t, compile(t, w.Template).Sample))
		if err := w.Update(&stored, true); err != nil {
			t.Fatalf("it cannot be applied again: %v", err)
		}
		pod, err := revision.Pod(
			workloads.Instance{Name: manifest.WithSuffix(template.Name, "abcde"), Revision: 2, Hash: "0a"},
			manifest.Machine{})
		if err != nil {
			t.Fatal(err)
		}
		if !manifest.IsName(pod.Name) || len(pod.Apps) != len(sample.Apps) ||
			len(manifest.FindCycles(pod.Order().Follows)) > 0 {
			t.Fatalf("it makes %s", toJSON(t, pod))
		}
	})
}

// FuzzAnnotation holds that no podinit/spec changes or drops the container's own process.
func FuzzAnnotation(f *testing.F) {
	for i, input := range transcriptInputs(f, "testdata/containers", "load") {
		f.Add(input, "", false)
		f.Add(input, []string{"web", "db", "shop-web"}[i%3], i%3 == 2)
	}
	f.Fuzz(func(t *testing.T, text, name string, prefixed bool) {
		if name != "" && !manifest.IsName(name) {
			return
		}
		command := []string{"sh", "-c", "echo $$ $(A)"}
		s, warnings, err := container.Load(
			container.Container{Annotation: text, Command: command, PodName: "shop", Name: name, Prefixed: prefixed})
		checkProblems(t, warnings, err)
		if s == nil {
			if err == nil && name == "" {
				t.Fatal("neither a pod nor an error")
			}
			return
		}
		own := slices.IndexFunc(s.Pod.Apps, func(a *manifest.App) bool { return a.Name == s.Own })
		if own < 0 || !slices.Equal(s.Pod.Apps[own].Argv(), command) ||
			len(manifest.FindCycles(s.Pod.Order().Follows)) > 0 {
			t.Fatalf("%s in %s", s.Own, toJSON(t, s.Pod))
		}
		for _, app := range s.Pod.Apps {
			if app.Image != "" || app.Rootfs != "" || len(app.VolumeMounts) > 0 || len(app.Argv()) == 0 {
				t.Fatalf("this cannot run in the container: %s", toJSON(t, app))
			}
		}
	})
}
