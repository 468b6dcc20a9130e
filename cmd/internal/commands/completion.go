package commands

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/controller"
	"podinit/stage0/pods"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a shell's completion script", ArgsUsage: "bash | zsh | fish",
		Description: "Example:\n  source <(podinit completion bash)",
		Action: func(c *cli.Context) error {
			script, known := map[string]string{
				"bash": `_podinit() { mapfile -t COMPREPLY < <(podinit __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _podinit podinit
`,
				"zsh": `#compdef podinit
_podinit() {
  local -a found=(${(f)"$(podinit __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
# Loaded from $fpath, this file is itself the first completion.
if [[ $funcstack[1] = _podinit ]]; then _podinit "$@"; else compdef _podinit podinit; fi
`,
				"fish": `complete -c podinit -a '(podinit __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'
`,
			}[c.Args().First()]
			if !known || c.NArg() != 1 {
				return errors.New("completion takes one of bash, zsh and fish")
			}
			_, err := io.WriteString(c.App.Writer, script)
			return err
		},
	}
}

// completeCommand prints what the last of its words could become.
func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "__complete", Hidden: true, SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			words := c.Args().Slice()
			if len(words) == 0 {
				return nil
			}
			partial := words[len(words)-1]
			for _, candidate := range candidates(c, words[:len(words)-1], partial) {
				if strings.HasPrefix(candidate, partial) {
					_, _ = fmt.Fprintln(c.App.Writer, candidate)
				}
			}
			return nil
		},
	}
}

func candidates(c *cli.Context, before []string, partial string) (all []string) {
	command, root := &cli.Command{Subcommands: c.App.Commands, Flags: c.App.Flags}, stateRoot(c)
	for i := 0; i < len(before); i++ {
		switch word := before[i]; {
		case word == "--" || wordsOfFlag(command.Flags, word) > len(before)-i && isFlag(word):
			return nil
		case word == "--root":
			root = before[i+1]
			fallthrough
		case isFlag(word):
			i += wordsOfFlag(command.Flags, word) - 1
		case command.Command(word) != nil:
			command = command.Command(word)
		}
	}
	switch {
	case strings.HasPrefix(partial, "-"):
		for _, flag := range command.Flags {
			all = append(all, "--"+flag.Names()[0])
		}
	case strings.Contains(command.ArgsUsage, "TARGET") || strings.Contains(command.ArgsUsage, "POD"):
		return append(workloadNames(root), targetNames(root, strings.Contains(command.ArgsUsage, "TARGET"), partial)...)
	case strings.Contains(command.ArgsUsage, "WORKLOAD"):
		return workloadNames(root)
	default:
		for _, sub := range command.VisibleCommands() {
			all = append(all, sub.Name)
		}
	}
	return all
}

func workloadNames(root string) (names []string) {
	workloads, _ := controller.List(root)
	for _, w := range workloads {
		names = append(names, w.Name)
	}
	return names
}

// targetNames asks only the pod that partial has come down to.
func targetNames(root string, members bool, partial string) (names []string) {
	all, _ := pods.List(root)
	podName, _, qualified := strings.Cut(partial, "/")
	all = slices.DeleteFunc(
		all,
		func(p *pods.Pod) bool { return !strings.HasPrefix(p.Name, podName) || qualified && p.Name != podName },
	)
	for _, pod := range all {
		names = append(names, pod.Name)
		if !members || len(all) > 1 {
			continue
		}
		if status, err := pod.Status(); err == nil {
			for _, member := range status.Status.Targets() {
				names = append(names, pod.Name+"/"+member)
			}
		}
	}
	return names
}
