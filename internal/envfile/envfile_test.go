package envfile_test

import (
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/sirupsen/logrus"

	"podinit/internal/envfile"
)

func outside(name string) (string, bool) {
	value, set := map[string]string{"SET": "outside", "EMPTY": ""}[name]
	return value, set
}

func parse(text string) (map[string]string, error) {
	variables, err := envfile.Parse(".env", []byte(text), outside)
	values := map[string]string{}
	for _, v := range variables {
		values[v.Name] = v.Value
	}
	return values, err
}

func randomFile(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var text strings.Builder
	for range 1 + r.IntN(4) {
		value := ""
		for range r.IntN(4) {
			value += pick("a", "é", " ", "#", " #", "=", ":", "$$", "$ ", "$1", "$A ", "${B}", "$SET/", "${UNSET:-x}",
				"${EMPTY-x}", "${EMPTY:-$SET}", "${SET:+y}", "${UNSET+y}", "${SET:?why}", "${UNSET?why}", "${ }",
				"${UNSET:-${SET}}", `\n`, `\t`, `\\`, `\$`, `\"`, `\'`, `\q`, `\0101`)
		}
		quote := pick("", "", `"`, "'")
		if quote != "" {
			value += pick("", "", "\nmore")
		}
		text.WriteString(pick("", "", "\n", "  ", "# comment\n", "SET\n", "UNSET\n") + pick("", "", "export ") +
			pick("A", "B", "SET", "a.b-c") + pick("=", "=", " = ", ": ") + quote + value + quote +
			pick("\n", "\n", " \n", " # comment\n"))
	}
	return text.String()
}

func TestReadsAsComposeDoes(t *testing.T) {
	logrus.SetOutput(io.Discard)
	valid := 0
	for seed := range uint64(3000) {
		text := randomFile(rand.New(rand.NewPCG(seed, 0)))
		want, wantErr := dotenv.ParseWithLookup(strings.NewReader(text), outside)
		got, err := parse(text)
		if (err == nil) != (wantErr == nil) || err == nil && !maps.Equal(got, want) {
			t.Fatalf("%s\ngot  %q, %v\nwant %q, %v", text, got, err, want, wantErr)
		}
		if err == nil {
			valid++
		}
	}
	if valid < 1000 {
		t.Errorf("only %d files were valid", valid)
	}
}

func TestAsEditorsSaveIt(t *testing.T) {
	const clean = "A=1\nB=\"two\nlines\"\nSET"
	want := map[string]string{"A": "1", "B": "two\nlines", "SET": "outside"}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	for _, text := range []string{
		clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
	} {
		if got, err := parse(text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: %q, %v", text, got, err)
		}
	}
}

func TestErrorsHaveAPositionAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nB='hunter2":    ".env:2:3: this quote is never closed",
		"A=1\n hunter2 more": ".env:2:10: expected \"=\"",
		"=hunter2":           ".env:1:1: expected a variable's name",
		"A=${hunter2":        ".env:1:3: a ${...} in this value is malformed",
		"A=hunter2\x00":      ".env:1:3: a value cannot hold a NUL byte",
		"A=hunter2\n" + strings.Repeat("A=$A$A\n", 40): "more than 1 MiB once expanded",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
