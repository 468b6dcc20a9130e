package api

import (
	"bytes"
	"testing"
	"time"
)

// FuzzLogLine holds that any text is read as it was stored, and that what is
// read of a damaged line can be stored again.
func FuzzLogLine(f *testing.F) {
	for _, seed := range []string{
		"", " ", "a  b\r", "\xff",
		"2026-01-02T03:04:05.6Z 1 stdout F text", "2026-01-02T03:04:05+01:00 -1 x P ", "2026-01-02T03:04:05Z 1 std",
	} {
		f.Add([]byte(seed), int64(len(seed))<<55, len(seed)%2 == 0)
	}
	f.Fuzz(func(t *testing.T, text []byte, nanoseconds int64, partial bool) {
		text, _, _ = bytes.Cut(text, []byte("\n"))
		lines := []LogLine{{time.Unix(0, nanoseconds), "a", 3, "stderr", string(text), partial, false}}
		if line, ok := ParseLogLine("a", text); ok && line.Time.Year() > 0 && line.Time.Year() < 9999 {
			lines = append(lines, line)
		}
		for _, want := range lines {
			tag := TagOf(want.Partial)
			if want.Unfinished {
				tag = TagUnfinished
			}
			header := AppendLogHeader(nil, want.Time, want.Run, want.Stream)
			stored := append(AppendLogTag(header, tag), want.Message+"\n"...)
			got, ok := ParseLogLine("a", stored)
			sameTime := got.Time.Equal(want.Time)
			got.Time = want.Time
			if !ok || !sameTime || got != want {
				t.Fatalf("%q is read as %+v, want %+v", stored, got, want)
			}
		}
	})
}
