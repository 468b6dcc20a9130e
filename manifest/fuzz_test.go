package manifest

import (
	"encoding/json"
	"errors"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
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
func checkProblems(t *testing.T, warnings Problems, err error) {
	t.Helper()
	problems, _ := errors.AsType[Problems](err)
	if err != nil && len(problems) == 0 {
		t.Fatalf("the error has no position: %v", err)
	}
	for _, p := range append(problems, warnings...) {
		line := p.String()
		if p.Line < 1 || p.Column < 1 || p.Message == "" || !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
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
		sample, warnings, err := Load(strings.NewReader(text), opts)
		checkProblems(t, warnings, err)
		if err != nil || sample.Workload() == nil {
			return
		}
		w, images := sample.Workload(), map[string]*Image{}
		for _, app := range sample.Apps {
			images[app.Image] = &Image{Cmd: []string{"run"}, User: "1"}
		}
		if sample.UseImages(images) != nil {
			return
		}
		w.Template.KeepImages(sample)
		var stored Workload
		var template Template
		if err := errors.Join(json.Unmarshal([]byte(toJSON(t, w)), &stored), json.Unmarshal([]byte(toJSON(t, w.Template)), &template)); err != nil {
			t.Fatal(err)
		}
		expectJSON(t, &stored, toJSON(t, w))
		before, beforeErr := w.Template.Hash()
		after, afterErr := template.Hash()
		if err := errors.Join(beforeErr, afterErr, w.Update(&stored, true)); err != nil || before != after {
			t.Fatalf("applied again, it goes from %s to %s: %v", before, after, err)
		}
		pod, err := template.Pod(Instance{Name: WithSuffix(template.Name, "abcde"), Revision: 2, Hash: after}, Machine{})
		if err != nil {
			t.Fatal(err)
		}
		if !IsName(pod.Name) || len(pod.Apps) != len(sample.Apps) || len(findCycles(pod.Order().Follows)) > 0 {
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
		if name != "" && !IsName(name) {
			return
		}
		command := []string{"sh", "-c", "echo $$ $(A)"}
		s, warnings, err := LoadContainer(Container{Annotation: text, Command: command, PodName: "shop", Name: name, Prefixed: prefixed})
		checkProblems(t, warnings, err)
		if s == nil {
			if err == nil && name == "" {
				t.Fatal("neither a pod nor an error")
			}
			return
		}
		own := slices.IndexFunc(s.Pod.Apps, func(a *App) bool { return a.Name == s.Own })
		if own < 0 || !slices.Equal(s.Pod.Apps[own].Argv(), command) || len(findCycles(s.Pod.Order().Follows)) > 0 {
			t.Fatalf("%s in %s", s.Own, toJSON(t, s.Pod))
		}
		for _, app := range s.Pod.Apps {
			if app.Image != "" || app.Rootfs != "" || len(app.VolumeMounts) > 0 || len(app.Argv()) == 0 {
				t.Fatalf("this cannot run in the container: %s", toJSON(t, app))
			}
		}
	})
}

// FuzzQuantity compares with a grammar and exact arithmetic.
func FuzzQuantity(f *testing.F) {
	for _, seed := range []string{"", "0", "+.5", "5.", "1.1Ki", "500m", "12E-1", "1E", "7.99Ei", "8Ei", "1e127", "1e-128", "512MB", "1.2.3", "9223372036854775807.1"} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(`^\+?([0-9]+\.?[0-9]*|\.[0-9]+)(?:([KMGTPE])i|([numkMGTPE]?)|([eE][-+]?[0-9]+))$`)
	exponents := map[string]string{"n": "e-9", "u": "e-6", "m": "e-3", "k": "e3", "M": "e6", "G": "e9", "T": "e12", "P": "e15", "E": "e18"}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Quantity(text).scaled(0)
		parts := grammar.FindStringSubmatch(text)
		if parts == nil && err == nil {
			t.Fatalf("accepted as %d", got)
		} else if parts == nil || err != nil && (len(text) > 64 || len(parts[4]) > 3) {
			return
		}
		amount, _ := new(big.Rat).SetString(parts[1] + exponents[parts[3]] + parts[4])
		if parts[2] != "" {
			amount.Mul(amount, big.NewRat(1<<(10*(1+strings.Index("KMGTPE", parts[2]))), 1))
		}
		want := new(big.Int).Quo(amount.Num(), amount.Denom())
		if !amount.IsInt() {
			want.Add(want, big.NewInt(1))
		}
		if (err == nil) != want.IsInt64() || err == nil && got != want.Int64() {
			t.Fatalf("got %d (%v), want %d", got, err, want)
		}
	})
}

// FuzzExpand compares with the rule as a regular expression.
func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"", "$", "$(A)", "$$(A)", "$$$(A)$(B)", "$(A $$ $(B", "$(X$(A))", "$()", "$é$(\n)"} {
		f.Add(seed, "$(B)")
	}
	reference := regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	f.Fuzz(func(t *testing.T, text, value string) {
		variables := map[string]string{"A": value, "B": "$$"}
		want := reference.ReplaceAllStringFunc(text, func(found string) string {
			if found == "$$" {
				return "$"
			} else if value, known := variables[found[2:len(found)-1]]; known {
				return value
			}
			return found
		})
		if got := expand(text, variables); got != want && (len(got) <= maxStringBytes || !strings.HasPrefix(want, got)) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if got := expand(verbatim(text), variables); got != text && len(text) <= maxStringBytes {
			t.Fatalf("escaped, it gives %q", got)
		}
	})
}
