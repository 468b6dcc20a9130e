package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"podinit/internal/api"
	"podinit/internal/logs"
)

func TestFormats(t *testing.T) {
	timestamp := regexp.MustCompile(`\d{4}-\d\d-\d\dT[^"]+`)
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{}, "podinit: up\npodinit: warning: <a>\nfailed\n  why\n"},
		{Options{Level: Error}, "failed\n  why\n"},
		{Options{Pod: "p", Level: Warning}, "podinit: p: warning: <a>\nfailed\n  why\n"},
		{
			Options{Colour: true, Level: Warning},
			"\x1b[1mpodinit:\x1b[0m warning: <a>\n\x1b[1;31mfailed\x1b[0m\n  why\n",
		},
		{Options{Format: JSON, Level: Warning}, `{"time":"T","level":"warning","message":"<a>"}
{"time":"T","level":"error","message":"failed\n  why"}
`},
		{
			Options{Format: JSON, Pod: "p", Level: Error},
			`{"pod":"p","time":"T","level":"error","message":"failed\n  why"}` + "\n",
		},
		{Options{Format: RuncJSON, Level: Error}, `{"level":"error","msg":"failed\n  why","time":"T"}
`},
		{Options{Format: RuncText, Level: Debug}, `time="T" level=debug msg="detail"
time="T" level=info msg="up"
time="T" level=warning msg="<a>"
time="T" level=error msg="failed\n  why"
`},
	} {
		var out bytes.Buffer
		var warnings []string
		c.options.OnWarning = func(message string) { warnings = append(warnings, message) }
		r := New(&out, c.options)
		r.Debugf("detail")
		r.Infof("up")
		r.Warn(errors.New("<a>"))
		r.Print(Error, "failed\n  why\n")
		if got := timestamp.ReplaceAllString(out.String(), "T"); got != c.want || fmt.Sprint(warnings) != "[<a>]" {
			t.Errorf("got %q and the warnings %q, want %q", got, warnings, c.want)
		}
	}
}

func TestAStalledReaderLosesMessagesButNotTheLast(t *testing.T) {
	read, write := io.Pipe()
	var sinks logs.Sinks
	stalled := sinks.Writer(write)
	q := NewQueued(stalled, stalled, sinks.Writer(nil), Options{Level: Warning})
	const sent = 5000
	for range sent {
		q.Warnf("%1000s", "x")
	}
	q.LastEvent(struct{ Type string }{"finished"})
	q.WarnOfDrops()
	q.Final.Print(Info, "the end")
	go func() {
		q.Flush()
		_ = write.Close()
	}()
	text, _ := io.ReadAll(read)
	kept := bytes.Count(text, []byte(" x\n"))
	want := fmt.Sprintf(`{"Type":"finished"}
podinit: warning: %d of podinit's own messages and events were dropped while their reader was stalled
the end
`, sent-kept)
	if kept == 0 || kept == sent || !bytes.HasSuffix(text, []byte(want)) {
		t.Errorf("kept %d, and ended with %q", kept, text[max(0, len(text)-200):])
	}
}

func TestASuccessorAddsToTheHistoryWithinItsLimit(t *testing.T) {
	name := filepath.Join(t.TempDir(), "events.jsonl")
	for n := range 5 {
		var sinks logs.Sinks
		q := NewQueued(sinks.Writer(nil), nil, sinks.Rotating(name, 2*len(`{"N":0}`+"\n")), Options{})
		q.Event(struct{ N int }{n})
		q.Flush()
	}
	older, _ := os.ReadFile(name + api.Older)
	newer, _ := os.ReadFile(name)
	if got := strings.ReplaceAll(string(older)+"|"+string(newer), "\n", ""); got != `{"N":2}{"N":3}|{"N":4}` {
		t.Errorf("stored %s", got)
	}
}
