package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// whyInBackoff makes `podinit why` ask again if it has caught the crashing app in
// the few milliseconds of a run, since the page shows the app in its back-off.
const whyInBackoff = `podinit() {
	[ "$1" = why ] || { command podinit "$@"; return; }
	for _ in $(seq 50); do
		said=$(command podinit "$@")
		[[ $said != *back-off* ]] || break
		sleep 0.1
	done
	echo "$said"
}
`

// TestTutorial runs each `sh` block of the page, and finds in its output the
// words of the `text` block after it. Numbers may differ.
func TestTutorial(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "redis-server", "nginx", "curl")
	p := podtest.New(t, "")
	page, err := os.ReadFile(podtest.Project(t, "docs/tutorial.md"))
	p.Must(err, exec.Command("cp", "-r", podtest.Project(t, "examples"), p.Dir).Run())
	commands := "set -e; exec 2>&1; export no_proxy='*'\n" + whyInBackoff
	expected := ""
	for _, block := range regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "sh" {
			commands += block[2]
		} else {
			expected += block[2]
		}
	}
	shape := func(text string) string {
		return strings.Join(strings.Fields(regexp.MustCompile(`[0-9][0-9.]*m?s?`).ReplaceAllString(text, "N")), " ")
	}
	said := script(t, p, commands)
	for line := range strings.Lines(expected) {
		if !strings.Contains(shape(said), shape(line)) {
			t.Fatalf("the page shows\n%sbut the commands print\n%s", line, said)
		}
	}
	p.Contains(said, "hello from a pod")
}
