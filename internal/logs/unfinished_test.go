package logs

import (
	"strings"
	"testing"
)

// Each case is written piece by piece, and each piece is in the record before the next is written.
func TestAnUnfinishedLineIsStoredAndShownOnce(t *testing.T) {
	long := strings.Repeat("x", maxLine-1)
	for name, c := range map[string]struct {
		pieces []string
		shown  string
	}{
		"a prompt":           {[]string{"Password: ", "ok\n"}, "a | Password: ok\n"},
		"dots to the end":    {[]string{"one\n.", ".", "."}, "a | one\na | ...\n"},
		"a split character":  {[]string{"caf\xc3", "\xa9\n"}, "a | café\n"},
		"a line that is cut": {[]string{long + "\xe2", "\x82\xac!\n"}, "a | " + long + "\na | €!\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var shown, stored []byte
			sinks, written := Sinks{}, make(chan struct{}, 16)
			sink := sinks.add(-1, func(text []byte) error {
				shown = append(shown, text...)
				return nil
			})
			store := sinks.add(-1, func(text []byte) error {
				stored = append(stored, text...)
				if last := strings.Split(string(text), "\n"); strings.Contains(last[len(last)-2], " stdout U ") {
					written <- struct{}{}
				}
				return nil
			})
			output, err := NewOutput(Style{Format: Prefix}, 0, "a", sink, sink, store)
			if err != nil {
				t.Fatal(err)
			}
			stdout, _ := output.Writers(1)
			for _, piece := range c.pieces {
				if _, err := stdout.WriteString(piece); err != nil {
					t.Fatal(err)
				}
				if !strings.HasSuffix(piece, "\n") {
					<-written
				}
			}
			output.Flush()
			sinks.Flush()
			var joined string
			for _, line := range joinStored(t, stored) {
				joined += "a | " + line.Message + "\n"
			}
			if string(shown) != c.shown || joined != c.shown {
				t.Errorf("showed %.50q and stored %.50q, want %.50q", shown, joined, c.shown)
			}
		})
	}
}
