package printable

import "testing"

func TestEscapes(t *testing.T) {
	for text, want := range map[string][2]string{
		"caf\u00e9 \"\\ \ufffd": {"caf\u00e9 \"\\ \ufffd", "caf\u00e9 \"\\ \ufffd"},
		"a\tb\u00a0":            {"a\tb\u00a0", `a\tb\u00a0`},
		"\x1b[2J\n\xff\u202e":   {`\x1b[2J\n\xff\u202e`, `\x1b[2J\n\xff\u202e`},
	} {
		if got := [2]string{Line(text), Field(text)}; got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
