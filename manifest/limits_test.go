package manifest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

func repeated(count int, format string) string {
	var out strings.Builder
	for i := range count {
		fmt.Fprintf(&out, format, i+1, i)
	}
	return out.String()
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestFileSizeLimit(t *testing.T) {
	const pod = `{"apps": [{"name": "a", "command": ["run"]}]}`
	largest := pod + strings.Repeat(" ", manifest.MaxFileBytes-len(pod))
	load(t, largest)
	expectProblem(t, largest+" ", "pod.json", "larger than 4 MiB")
	_, _, err := loadFrom(endless{}, testOptions{})
	if err == nil || !strings.Contains(err.Error(), "larger than 4 MiB") {
		t.Errorf("an endless stream: got %v", err)
	}
}

func TestDepthLimit(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	expectProblem(t, nested(300), "pod.json", "pod.json:1:202: values are nested more than 200 deep")
	expectProblem(t, "apps: "+nested(300), "pod.yaml", "nested more than 200 deep")
	expectProblem(t, nested(100_000), "pod.json", "depth")
	expectProblem(t, "apps: "+nested(100_000), "pod.yaml", "depth")
}

func TestAliasBombs(t *testing.T) {
	expectProblem(t, "x-0: &a0 x\n"+repeated(40, "x-%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n"), "pod.yaml",
		"expands to more than")
	expectProblem(t, "x-0: &a0 {k: v}\n"+repeated(40, "x-%[1]d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}\n"), "pod.yaml",
		"expands to more than")
	expectProblem(t, "x-a: &a "+strings.Repeat("x", 1<<20)+"\nx-b: ["+strings.Repeat("*a, ", 40)+"]", "pod.yaml",
		"expands to more than")
}

func TestExpansionBombs(t *testing.T) {
	const app = "apps:\n- name: a\n  command: [run, %s]\n  env:\n    V0: x\n%s"
	const double = "    V%[1]d: $(V%[2]d)$(V%[2]d)\n"
	load(t, fmt.Sprintf(app, "$(V16)", repeated(16, double)))
	expectProblem(t, fmt.Sprintf(app, "$(V64)", repeated(64, double)), "pod.yaml", "env: is too long once expanded")
	expectProblem(t, fmt.Sprintf(app, "$(V16)$(V16)", repeated(16, double)), "pod.yaml",
		"command: is too long once expanded")
	expectProblem(t, fmt.Sprintf(app, strings.Repeat("$(V16), ", 40), repeated(16, double)), "pod.yaml",
		"command: is too long once expanded")
}

func TestMemberLimit(t *testing.T) {
	const chained = `, {"name": "a%d", "args": ["run"], "after": ["a%d"]}`
	pod := func(apps int) string {
		return `{"apps": [{"name": "a0", "args": ["run"]}` + repeated(apps-1, chained) + "]}"
	}
	expectJSON(t, load(t, pod(manifest.MaxMembers)).Order().Follows[manifest.MaxMembers-1], "[9998]")
	expectProblem(t, pod(manifest.MaxMembers+1), "pod.json", "at most 10000 apps and groups")
}

func TestReportIsBounded(t *testing.T) {
	const app = `{"apps": [{"name": "a", "command": ["run"], %s}]}`
	for name, fields := range map[string]string{
		"fields":  repeated(20_000, `"k%d": %d, `) + `"args": []`,
		"rlimits": `"rlimits": {` + repeated(20_000, `"k%d": %d, `) + `"core": 0}`,
		"after":   `"after": [` + repeated(20_000, `"x%d-%d", `) + `"a"]`,
	} {
		_, _, err := loadFrom(strings.NewReader(fmt.Sprintf(app, fields)), inMemory("pod.json"))
		problems, _ := errors.AsType[manifest.Problems](err)
		if len(problems) != document.MaxProblems+1 || !strings.HasSuffix(err.Error(), "the rest are not shown") {
			t.Errorf("%s: got %d problems, the last %q", name, len(problems), problems[len(problems)-1])
		}
	}
	_, _, err := loadFrom(strings.NewReader(fmt.Sprintf(app, `"role": "`+strings.Repeat("x", 1<<20)+`"`)),
		inMemory("pod.json"))
	if err == nil || len(err.Error()) > 1100 || !strings.HasSuffix(err.Error(), "is not one of main, init, sidecar") {
		t.Errorf("a long value: got %.2000v", err)
	}
}

func TestReferenceBombs(t *testing.T) {
	large := "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: " +
		strings.Repeat("x", 100<<10) + "}}"
	wide := "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {" + repeated(5000, "k%d: %d, ") + "}}"
	for name, text := range map[string]string{
		"files":     podWith("volumes: ["+repeated(1000, "{name: v%d-%d, configMap: {name: c}}, ")+"]", "") + large,
		"variables": podWith("", "envFrom: ["+repeated(1000, "{prefix: p%d-%d, configMapRef: {name: c}}, ")+"]") + wide,
	} {
		_, _, err := loadFrom(strings.NewReader(text), inMemory("pod.yaml"))
		if err == nil || !strings.Contains(err.Error(), "come to more than 32 MiB") {
			t.Errorf("%s: got %.300v", name, err)
		}
	}
}

func TestLeniencyIsBounded(t *testing.T) {
	opts := inMemory("pod.yaml")
	opts.Lenient = true
	_, warnings, err := loadFrom(strings.NewReader(podWith(repeated(20_000, "unheard%d: %d, "), "")), opts)
	if len(warnings) != format.MaxIgnored || err == nil ||
		!strings.Contains(err.Error(), "ignores at most 1000 fields") {
		t.Errorf("got %d warnings and %.300v", len(warnings), err)
	}
}
