package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	// Other blocks are fragments, or the operator's or a machine's settings.
	wholeManifest = regexp.MustCompile(`(?m)^(apps|groups|apiVersion):|"apps":`)
)

// read gives the text of each of the project's files that match, by its path.
func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	project, texts := os.DirFS(podtest.Project(t, ".")), map[string]string{}
	for _, pattern := range patterns {
		names, err := fs.Glob(project, pattern)
		if len(names) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, name := range names {
			if info, err := fs.Stat(project, name); err == nil && info.IsDir() {
				continue
			}
			text, err := fs.ReadFile(project, name)
			texts[name] = string(text)
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return texts
}

func pages(t *testing.T) map[string]string {
	return read(t, "README.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md")
}

// anchors spells a page's headings as GitHub does.
func anchors(page string) (slugs []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := notInSlug.ReplaceAllString(strings.ToLower(match[1]), "")
		slugs = append(slugs, strings.ReplaceAll(words, " ", "-"))
	}
	return slugs
}

func TestLinksResolve(t *testing.T) {
	all, project := pages(t), podtest.Project(t, ".")
	for name, page := range all {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(page, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := name
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(name), file)
			}
			if _, err := os.Stat(filepath.Join(project, target)); err != nil {
				t.Errorf("%s links to %s, and there is no %s", name, match[1], target)
			} else if hasAnchor && !slices.Contains(anchors(all[target]), anchor) {
				t.Errorf("%s links to %s, and %s has no such heading", name, match[1], target)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	all := pages(t)
	for name := range all {
		page, inManual := strings.CutPrefix(name, "docs/")
		if inManual && name != index && !strings.Contains(all[index], "]("+page+")") {
			t.Errorf("%s lacks %s", index, page)
		}
	}
}

func TestManifestsOfThePagesAreValid(t *testing.T) {
	p := podtest.New(t, "")
	p.Must(os.Mkdir(p.Path("bundle"), 0o755))
	const bundle = `{"ociVersion": "1.0.2", "root": {"path": "../fs"}, "process": {"args": ["sh"], "cwd": "/"}}`
	p.Write("bundle/config.json", bundle)
	all := pages(t)
	// Their objects are for a cluster, and e2e/conformance gives them to one.
	delete(all, "docs/guides/containerd.md")
	delete(all, "docs/guides/container-engines.md")
	checked := 0
	for name, page := range all {
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			language, text := block[1], block[2]
			if (language != "yaml" && language != "json") || !wholeManifest.MatchString(text) {
				continue
			}
			checked++
			file := "example." + language
			p.Write(file, text)
			out, err := p.Command("validate", file).CombinedOutput()
			if err != nil || variableLine.ReplaceAllString(string(out), "") != file+": valid\n" {
				t.Errorf("%s: %v\n%s\n%s", name, err, text, out)
			}
		}
	}
	if checked < 10 {
		t.Errorf("only %d manifests were found", checked)
	}
}

// variableLine matches what `validate` says of a variable that a manifest uses.
var variableLine = regexp.MustCompile(`(?m)^  (needs|takes) .*\n`)

// A test names an example by its path or its folder's, or to the function `example`. A file that
// an example mounts runs with it.
func TestEveryExampleIsRun(t *testing.T) {
	tests, examples := read(t, "e2e/*_test.go", "e2e/*/*_test.go"), read(t, "examples/*", "examples/*/*")
	anyHas := func(texts map[string]string, words string) bool {
		for _, text := range texts {
			if strings.Contains(text, words) {
				return true
			}
		}
		return false
	}
	for path := range examples {
		name := strings.TrimPrefix(path, "examples/")
		isNamed := anyHas(tests, `"`+path+`"`) || anyHas(tests, `example(t, "`+name+`")`)
		isMounted := anyHas(examples, "hostPath: {path: "+name)
		folder := filepath.Dir(path)
		isInFolder := folder != "examples" && anyHas(tests, `"`+folder+`"`)
		if !isNamed && !isMounted && !isInFolder {
			t.Errorf("no end-to-end test runs %s", path)
		}
	}
}
