package config

import (
	"fmt"
	"strings"
	"testing"

	"podinit/vm"
)

func TestMachineFile(t *testing.T) {
	for text, want := range map[string]string{
		"": "[] [] <nil>",
		"version: 1\nmodules: [a, 'b,c']\nmount: /dev/vda:/data\nwait: 5": "[a b c] [/data] <nil>",
		"version: 2":                "m.yaml:1:10: version: is 2, and this podinit reads 1",
		"mounts: []":                "m.yaml:1:1: mounts: unknown field; did you mean `mount`?",
		"mount:\n  - /dev/vda":      "m.yaml:2:5: mount[0]: must be SOURCE:/PATH",
		"mount: [{source: /dev/a}]": "m.yaml:1:9: mount[0]: must be text",
		"end:":                      "end: must be text",
		"end: [":                    "invalid YAML",
	} {
		var s vm.Settings
		err := parseMachineFile("m.yaml", []byte(text), s.Set)
		if got := fmt.Sprint(s.Modules(), s.MountPoints(), err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
