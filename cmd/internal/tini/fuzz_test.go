package tini

import (
	"slices"
	"strings"
	"testing"
)

// FuzzTini holds that no flags change the command that follows --.
func FuzzTini(f *testing.F) {
	for _, seed := range []string{"", "-sgwvv", "-e3 -e 4 -pTERM", "-se", "-h", "--version", "-é -", "-p"} {
		f.Add(seed, "sh -c -- -s")
	}
	f.Fuzz(func(t *testing.T, flags, command string) {
		words, argv := strings.Fields(flags), strings.Split(command, " ")
		o, err := parse("tini", slices.Concat(words, []string{"--"}, argv), "1")
		if err != nil || o.answer != "" {
			return
		}
		if len(o.Argv) < len(argv) || !slices.Equal(o.Argv[len(o.Argv)-len(argv):], argv) {
			t.Fatalf("it would run %q", o.Argv)
		}
	})
}
