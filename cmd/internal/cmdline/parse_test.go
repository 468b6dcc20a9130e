package cmdline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// request has the flags of every command of the test's table.
type request struct {
	root, output, name string
	stdin, tty         bool
	env                []string
	defined            []string
}

func table(r *request) *Command {
	define := func(name string) func(*Flags) Action {
		return func(f *Flags) Action {
			r.defined = append(r.defined, name)
			f.String(&r.root, "root", "use `DIR`")
			if name != "tool" && name != "image" {
				f.Choice(&r.output, "output o", "print `FORMAT`", "text", "json")
				f.String(&r.name, "name", "call it `NAME`")
				f.Bool(&r.stdin, "interactive i", "pass stdin on")
				f.Bool(&r.tty, "tty t", "use a terminal").Hidden = true
				f.Strings(&r.env, "env e", "set `KEY=VALUE`")
			}
			return func(*Call) error { return nil }
		}
	}
	files := Operands{Needs: "a file", Tail: TailOrOperands}
	none := Operands{Most: None, Hint: "try rm"}
	return &Command{Name: "tool", Define: define("tool"), Subcommands: []Command{
		{Name: "run", Summary: "run it", Define: define("run"), Operands: files},
		{Name: "exec", Define: define("exec"), Operands: Operands{Tail: TailAfterOperand}},
		{Name: "raw", Define: define("raw"), Operands: Operands{Tail: OnlyTail}, Hidden: true},
		{Name: "why", Define: define("why"), Operands: Operands{Most: OneTarget}},
		{Name: "image", Define: define("image"), SharesFlags: true, Subcommands: []Command{
			{Name: "ls", Aliases: []string{"list"}, Define: define("ls"), Operands: none},
		}},
	}}
}

// outcome sums up how a command line is read.
func outcome(line string) string {
	var r request
	call, err := Parse(table(&r), strings.Fields(line))
	if err == nil && call.WantsHelp() {
		return "help for " + call.Path
	}
	if err == nil {
		err = call.Run()
	}
	if err != nil {
		return err.Error()
	}
	words := []string{call.Path, fmt.Sprint(call.Operands)}
	add := func(when bool, word string) {
		if when {
			words = append(words, word)
		}
	}
	add(call.Tail != nil, fmt.Sprint("tail", call.Tail))
	add(r.root != "", "root="+r.root)
	add(r.output != "", "output="+r.output)
	add(r.name != "", "name="+r.name)
	add(r.stdin, "stdin")
	add(r.tty, "tty")
	add(r.env != nil, fmt.Sprint("env", r.env))
	return strings.Join(words, " ")
}

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"run a --name n - b":           "tool run [a - b] name=n",
		"run -name=n --i a":            "tool run [a] name=n stdin",
		"run a --name -i":              "tool run [a] name=-i",
		"run --name -- a":              "tool run [a] name=--",
		"run a -i --interactive=false": "tool run [a]",
		"run a -e A=1,2 --env B=":      "tool run [a] env[A=1,2 B=]",
		"run -ite A=1 a -ojson":        "tool run [a] output=json stdin tty env[A=1]",
		"run -t -- sh -i -- x":         "tool run [] tail[sh -i -- x] tty",
		"run --":                       "tool run [] tail[]",
		"run a -- -i":                  "tool run [a] tail[-i]",
		"exec pod -i sh -t":            "tool exec [pod] tail[sh -t] stdin",
		"exec pod -- sh -- x":          "tool exec [pod] tail[sh -- x]",
		"exec -- sh":                   "tool exec [] tail[sh]",
		"--root r raw -h --x":          "tool raw [] tail[-h --x] root=r",
		"--root r why --root s":        "tool why [] root=s",
		"image --name ls --root r ls":  "tool image ls [] root=r name=ls",
		"image list -o json":           "tool image ls [] output=json",
		"image nothing -x":             "tool image [nothing -x]",
		"nothing --help":               "tool [nothing --help]",
		"run -h":                       "help for tool run",
		"--help image ls":              "help for tool image ls",
		"-o json why":                  "flag provided but not defined: -o; see `tool --help`",
		"image -x ls":                  "flag provided but not defined: -x; see `tool image ls --help`",
		"run a -engine":                "flag provided but not defined: -engine; see `tool run --help`",
		"run a --name":                 "flag needs an argument: -name; see `tool run --help`",
		"why a b":                      "why takes one target; see `tool why --help`",
		"image ls a":                   "image ls takes no operands; try rm",
		"run -o yaml -i=2": "--output: \"yaml\" is not one of text, json\n" +
			"--interactive: \"2\" is neither true nor false\nrun needs a file; see `tool run --help`",
	} {
		if got := outcome(line); got != want {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestOnlyTheTypedCommandIsDefined(t *testing.T) {
	var r request
	_, err := Parse(table(&r), []string{"--root", "r", "exec", "pod", "sh"})
	if err != nil || !slices.Equal(r.defined, []string{"tool", "exec"}) {
		t.Errorf("defined %v: %v", r.defined, err)
	}
}

func TestHelp(t *testing.T) {
	call, err := Parse(table(&request{output: "text"}), []string{"run", "--help"})
	if err != nil {
		t.Fatal(err)
	}
	const want = `NAME:
   tool run - run it

USAGE:
   tool run [FLAG...]

OPTIONS:
   --root DIR           use DIR
   --output, -o FORMAT  print FORMAT (default: text)
   --name NAME          call it NAME
   --interactive, -i    pass stdin on
   --env, -e KEY=VALUE  set KEY=VALUE (may be repeated)
   --help, -h           show help
`
	var got strings.Builder
	if err := call.WriteHelp(&got); err != nil || got.String() != want {
		t.Errorf("%v:\n%s", err, &got)
	}
}
