package logs

import (
	"regexp"
	"testing"
)

func TestLinesNameTheirPodInASharedOutput(t *testing.T) {
	const object = `{"pod":"p","time":"T","app":"a","stream":"stdout","message":"hi"}`
	timestamp := regexp.MustCompile(`\d{4}-[^"]+`)
	for style, want := range map[Style]string{
		{Format: Prefix, Apps: 1, NameWidth: 1}:           "a | hi\n",
		{Format: Prefix, Apps: 1, NameWidth: 1, Pod: "p"}: "p | hi\n",
		{Format: Prefix, Apps: 2, NameWidth: 3, Pod: "p"}: "p/a   | hi\n",
		{Format: JSON, Pod: "p"}:                          object + "\n",
	} {
		line := style.lineWriter(nil, 0, "a", "stdout")(nil, []byte("hi\n"), false)
		if got := timestamp.ReplaceAllString(string(line), "T"); got != want {
			t.Errorf("%+v wrote %q, want %q", style, got, want)
		}
	}
}
