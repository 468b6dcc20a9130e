package commands

import (
	"strings"
	"testing"
)

// runCore runs a command line in this process, as the core.
func runCore(words ...string) (output string, code int) {
	var out strings.Builder
	code = Run(Program{Version: "1.2.3"}, words, strings.NewReader(""), &out, &out)
	return out.String(), code
}

func TestHelpAndSlips(t *testing.T) {
	for _, c := range []struct {
		commandLine, want string
		code              int
	}{
		{"", "podinit - run a pod without a cluster", 0},
		{"-v", "podinit version 1.2.3\n", 0},
		{"version -ojson", `"version": "1.2.3"`, 0},
		{"help image load", "podinit image import - store", 0},
		{"h logs", "--tail N", 0},
		{"--help wait", "--for CONDITION", 0},
		{"rollout", "podinit rollout - follow", 0},
		{"run --help --grace soon", "podinit run - run a pod", 0},
		{"help stauts", "did you mean `podinit status`?", 125},
		{"rmi app", "did you mean `podinit image rm`?", 125},
		{"table_test.go", "did you mean `podinit run table_test.go`?", 125},
		{"frobnicate", "`podinit --help` lists them", 125},
		{"rollout halt web", `"halt" is not a rollout command`, 125},
		{"rollout --to-revision 1 status web", "not defined: -to-revision; see `podinit rollout status --help`", 125},
		{"gc web", "gc takes no operands; `podinit rm POD` removes one", 125},
		{"events a b --since few", "or a time such as 2026-01-02T15:04:05Z\nevents takes one target", 125},
		{"logs --tail few", `--tail: "few" is neither a number nor all`, 125},
		{"logs --since 1h --until 2h", "--until: is earlier than --since", 125},
		{"ps -n Shop", `--namespace: "Shop" is not a name`, 125},
		{"exec -u :0 web -- id", `":0" is not USER or USER:GROUP`, 125},
		{"cp a b", "one of the two must be TARGET:PATH", 125},
		{"cp a:/x b:/x", "both are in apps", 125},
		{"cp :/x b", "a target's name is empty", 125},
		{"volume export a b c", "takes one claim and one file", 125},
		{"completion ksh", "one of bash, zsh and fish", 125},
	} {
		if got, code := runCore(strings.Fields(c.commandLine)...); code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%s: exit %d, want %d and %q in\n%s", c.commandLine, code, c.code, c.want, got)
		}
	}
}

func TestCompletion(t *testing.T) {
	t.Setenv("PODINIT_ROOT", t.TempDir())
	for typed, want := range map[string]string{
		"st":                "status start stop",
		"__":                "",
		"--root dir ima":    "image",
		"image -o json p":   "pull prune",
		"image prune --a":   "--all",
		"run pod.yaml --re": "--recursive --result",
		"ps --a":            "",
		"run --result --re": "",
		"run -- ls --re":    "",
		"exec pod sh --t":   "",
		"run st":            "",
		"status st":         "",
	} {
		got, code := runCore(append([]string{"__complete"}, strings.Fields(typed)...)...)
		if strings.Join(strings.Fields(got), " ") != want || code != 0 {
			t.Errorf("%s: exit %d and %q, want %q", typed, code, got, want)
		}
	}
}
