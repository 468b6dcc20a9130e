package docs

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// messageBreak matches what divides a quoted message into pieces of fixed text: a
// placeholder, or the punctuation at which one error wraps another.
var messageBreak = regexp.MustCompile(`"?\b[A-Z]+\b"?|…|[:;] `)

// programText returns every string literal in the program's Go source. Literals
// that are joined by + are joined here too.
func programText(t *testing.T) string {
	t.Helper()
	notShipped := []string{".git", ".cache", "bench", "e2e", "testdata", "podtest", "imagetest"}
	project := os.DirFS(podtest.Project(t, "."))
	var text strings.Builder
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notShipped, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(project, name)
		text.WriteString(literals(source))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// literals returns the string literals of one Go file, with newlines between them.
func literals(source []byte) string {
	var (
		tokens scanner.Scanner
		text   strings.Builder
	)
	tokens.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for {
		switch _, kind, literal := tokens.Scan(); kind {
		case token.EOF:
			return text.String()
		case token.STRING:
			value, _ := strconv.Unquote(literal)
			text.WriteString(value)
		case token.ADD:
		default:
			text.WriteByte('\n')
		}
	}
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	const page = "docs/troubleshooting.md"
	program := programText(t)
	checked := 0
	for _, block := range codeBlock.FindAllStringSubmatch(pages(t)[page], -1) {
		if block[1] != "text" {
			continue
		}
		for message := range strings.Lines(block[2]) {
			checked++
			for _, piece := range messageBreak.Split(message, -1) {
				piece = strings.TrimSpace(piece)
				if !strings.Contains(program, piece) {
					t.Errorf("%s quotes %q, and the source has no %q", page, message, piece)
				}
			}
		}
	}
	if checked < 30 {
		t.Errorf("only %d messages were found", checked)
	}
}
