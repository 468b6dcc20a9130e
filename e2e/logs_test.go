package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

const twoVoices = `
apps:
- {<<: *app, name: a, role: init, command: [sh, -c, 'echo out; echo err >&2; printf unended']}
- {<<: *app, name: long, command: [sh, -c, 'printf "\\377\"\n"; exit 1']}`

func TestPrefixAndRawLogs(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 1, twoVoices)
	p.Equal(p.Stdout(), "a    | out\na    | unended\nlong | \xff\"\n")
	p.Contains(p.Stderr(), "a    | err\npodinit: long exited with code 1")
	p = podtest.Run(t, 1, twoVoices, "--log-format=raw", "-q")
	p.Equal(p.Stdout(), "out\nunended\xff\"\n")
	p.Equal(p.Stderr(), "err\n"+p.Read("termination-log"))
}

func TestJSONLogs(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 1, twoVoices, "--log-format=json")
	var seen []string
	for line := range strings.Lines(p.Stdout() + p.Stderr()) {
		var entry struct{ Time, App, Stream, Level, Message string }
		p.Must(json.Unmarshal([]byte(line), &entry))
		if entry.Level != "" {
			entry.Message = ""
		}
		p.Contains(entry.Time, "T")
		seen = append(
			seen,
			strings.TrimSpace(strings.Join([]string{entry.App, entry.Stream, entry.Level + entry.Message}, " ")),
		)
	}
	p.Equal(strings.Join(seen, "|"), "a stdout out|a stdout unended|long stdout \ufffd\"|a stderr err|info|error")
}

func TestLongLinesAreSplitBetweenCharacters(t *testing.T) {
	t.Parallel()
	p := podtest.Run(
		t,
		0,
		`apps: [{<<: *app, name: a, command: [sh, -c, 'yes € | head -n 20000 | tr -d "\n"; echo']}]`,
		"--log-format=json",
	)
	whole, partials := "", ""
	for line := range strings.Lines(p.Stdout()) {
		var entry struct {
			Message string
			Partial bool
		}
		p.Must(json.Unmarshal([]byte(line), &entry))
		whole, partials = whole+entry.Message, fmt.Sprint(partials, entry.Partial, " ")
	}
	p.Equal(fmt.Sprint(partials, whole == strings.Repeat("€", 20000)), "true true true false true")
}

func TestColourOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	for noColour, want := range map[string]string{"": "\x1b[36ma    | \x1b[0mout", "1": "a    | out"} {
		p := podtest.New(t, twoVoices)
		master, terminal := newTerminal(p)
		p.Cmd.Stdout, p.Cmd.Env = terminal, append(os.Environ(), "TERM=xterm", "NO_COLOR="+noColour)
		p.Start().Ends(1).Must(terminal.Close())
		shown, _ := io.ReadAll(master)
		p.Must(master.Close())
		p.Equal(strings.Split(string(shown), "\r\n")[0], want)
		p.Contains(p.Stderr(), "a    | err\npodinit: ")
	}
}

// stalled starts a pod whose stdout nobody reads yet.
func stalled(p *podtest.Pod) (reader *os.File) {
	reader, writer, err := os.Pipe()
	p.Must(err)
	p.Cmd.Stdout = writer
	p.Start().Must(writer.Close())
	return reader
}

func TestRepeatedInterruptsEndTheWaitForAReader(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [head, -c, "150000", /dev/zero]}]`, "--grace=999")
	reader := stalled(p)
	p.AwaitEvent("finished", "", 1)
	p.Await("the end", func() bool { return p.Cmd.Process.Signal(syscall.SIGINT) != nil })
	p.Ends(0).Must(reader.Close())
}
