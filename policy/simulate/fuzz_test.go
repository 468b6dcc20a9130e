package simulate

import (
	"strings"
	"testing"
)

// FuzzScript holds that any script is refused by the name of its flag, or plays to an end.
func FuzzScript(f *testing.F) {
	for _, seed := range []string{
		"db=1@2", "web=KILL@0.5", "db=oom@1", "db=2@1-5", "db=liveness@3-9", "web=preStart", "TERM@4", "1e1", "db",
	} {
		for i := range Directives() {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, directive uint8, value string) {
		name := Directives()[int(directive)%len(Directives())].Name
		if words := strings.Fields(value); len(words) != 1 {
			return
		}
		result, err := play(t, name+" "+value+" until 20")
		if err != nil && !strings.Contains(err.Error(), "--") && !strings.Contains(err.Error(), "no time passing") ||
			err == nil && len(result.Timeline) == 0 {
			t.Fatalf("got %+v and %v", result, err)
		}
	})
}
