package compose_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/compose-spec/compose-go/v2/schema"

	"podinit/manifest"
	"podinit/manifest/compose"
	"podinit/manifest/compose/reference"
	"podinit/manifest/internal/format"
	"podinit/manifest/workloads"
)

// TestTranscripts loads the projects in testdata. Each begins with its compose.yaml, and has its other files under
// lines such as "-- .env --". `check` prints the errors and warnings, and `load` also what is made of each service.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, file string) {
		datadriven.RunTest(t, file, func(t *testing.T, d *datadriven.TestData) (out string) {
			t.Run(d.Cmd, func(t *testing.T) {
				dir := unpack(t, d.Input)
				t.Chdir(dir)
				opts := compose.Options{Loader: reference.Load}
				opts.Manifest.Lenient = d.HasArg("lenient")
				project, warnings, err := compose.Load(nil, opts)
				for _, warning := range warnings {
					out += "warning: " + warning.String() + "\n"
				}
				if err != nil {
					out += err.Error() + "\n"
				} else if d.Cmd == "load" {
					out += describe(t, project)
					checkRendering(t, project, dir, opts)
				}
				out = strings.ReplaceAll(out, dir, "DIR")
			})
			return out
		})
	})
}

func unpack(t *testing.T, text string) (dir string) {
	dir = filepath.Join(t.TempDir(), "my_shop")
	text = "-- compose.yaml --\n" + text + "\n"
	header := regexp.MustCompile(`(?m)^-- (\S+) --\n`)
	bodies := header.Split(text, -1)[1:]
	for i, match := range header.FindAllStringSubmatch(text, -1) {
		name := filepath.Join(dir, match[1])
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(bodies[i]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// describe also checks that each template makes pods once it has been stored.
func describe(t *testing.T, project *compose.Project) string {
	var out strings.Builder
	line := func(label string, value any) {
		if text, _ := json.Marshal(value); string(text) != "null" {
			fmt.Fprintf(&out, "%s: %s\n", label, text)
		}
	}
	line("namespace", project.Namespace)
	line("networks", project.Networks)
	line("claims", project.Claims)
	line("inactive", project.Inactive)
	for _, b := range project.Builds {
		line("build "+b.Image, b.Args)
	}
	for _, w := range project.Workloads {
		line(w.String(), w.Compose)
		line("  dependencies", w.DependsOn)
		line("  ports", w.Ports)
		line("  irrelevant", w.Sample().Irrelevant)
		line("  networks", w.Template.Compose.Attachments)
		line("  container", w.Template.Compose.Container)
		line("  pod", w.Template.Compose.Pod)

		var stored manifest.Template
		text, _ := json.Marshal(w.Template)
		if err := json.Unmarshal(text, &stored); err != nil {
			t.Fatal(err)
		}
		stored.Images = map[string]*manifest.Image{w.Sample().Apps[0].Image: {Cmd: []string{"run"}}}
		if _, err := workloads.Compile(&stored); err != nil {
			t.Errorf("the stored template of %s: %v", w, err)
		}
	}
	return out.String()
}

// checkRendering needs the rendered file alone to give the same workloads.
func checkRendering(t *testing.T, project *compose.Project, dir string, opts compose.Options) {
	text := project.Render(func(text string) string { return text })
	_ = os.Remove(filepath.Join(dir, ".env"))
	again, _, err := compose.Load([]manifest.Source{{File: "rendered.yaml", Dir: dir, Text: text}}, opts)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	again.Inactive, again.Builds = project.Inactive, project.Builds
	// An image that was built is no longer kept from being pulled.
	pullPolicy := regexp.MustCompile(`"imagePullPolicy":"\w+",?|  irrelevant: .*\n`)
	got := pullPolicy.ReplaceAllString(describe(t, again), "")
	want := pullPolicy.ReplaceAllString(describe(t, project), "")
	if got != want {
		t.Errorf("%s gives\n%s\nand not\n%s", text, got, want)
	}
}

func TestEveryFieldOfTheSpecificationHasAVerdict(t *testing.T) {
	table := compose.Fields()
	paths := schema.AttributePaths()
	if len(paths) < 200 {
		t.Fatalf("the schema has only %d fields", len(paths))
	}
	for _, path := range paths {
		if !hasVerdict(table, table.Section("project"), path.Parts()) {
			t.Errorf("%s has no verdict", path)
		}
	}
}

func hasVerdict(table format.Table, section *format.Section, path []string) bool {
	path = slices.DeleteFunc(path, func(part string) bool { return part == "*" || part == "[]" })
	if len(path) == 0 {
		return true
	}
	row, inner := section.Find(path[0])
	if named := compose.NamedSections(section.Name)[path[0]]; named != "" {
		inner = named
	}
	switch {
	case row == nil:
		return false
	case row.Honoured == "" || len(path) == 1:
		return true
	default:
		return inner != "" && hasVerdict(table, table.Section(inner), path[1:])
	}
}
