package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// sourcePath matches a path or a glob that starts at one of the project's top folders.
var sourcePath = regexp.MustCompile(
	`(?:^|[\s"'` + "`" + `(])(?:\./)?` +
		`((?:application|bench|cmd|controller|docs|e2e|examples|image|internal|manifest|mk|oci|packaging|policy|reaper|` +
		`scripts|shim|stage0|stage1|testdata|vm)/[\w*./-]*[\w*])`)

// placeholder matches the part of a path that the reader fills in, such as POD.
var placeholder = regexp.MustCompile(`\b[A-Z]{3,}\b`)

func TestSourcePathsExist(t *testing.T) {
	project := os.DirFS(podtest.Project(t, "."))
	checked := 0
	for name, page := range pages(t) {
		code := append(codeBlock.FindAllString(page, -1), codeSpan.FindAllString(page, -1)...)
		for _, match := range sourcePath.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			checked++
			found, err := fs.Glob(project, placeholder.ReplaceAllString(match[1], "*"))
			if err != nil || len(found) == 0 {
				t.Errorf("%s names %s, which is not in the project", name, match[1])
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d paths were found", checked)
	}
}
