package commands

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/stage0/pods"
)

// Each script asks `podinit __complete`, and falls back on the names of files.
const (
	bashScript = `_podinit() {
  mapfile -t COMPREPLY < <(podinit __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _podinit podinit
`
	zshScript = `#compdef podinit
_podinit() {
  local -a found=(${(f)"$(podinit __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
# Loaded from $fpath, this file is itself the first completion.
if [[ $funcstack[1] = _podinit ]]; then _podinit "$@"; else compdef _podinit podinit; fi
`
	fishScript = "complete -c podinit -a " +
		"'(podinit __complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'\n"
)

func (s *Session) completionCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "completion",
		Summary:     "print a shell's completion script",
		Operands:    cmdline.Operands{Usage: "bash | zsh | fish"},
		Description: "Example:\n  source <(podinit completion bash)",
		Define:      func(*cmdline.Flags) cmdline.Action { return s.completion },
	}
}

func (s *Session) completion(call *cmdline.Call) error {
	var script string
	switch strings.Join(call.Operands, " ") {
	case "bash":
		script = bashScript
	case "zsh":
		script = zshScript
	case "fish":
		script = fishScript
	default:
		return errors.New("completion takes one of bash, zsh and fish")
	}
	_, err := io.WriteString(s.Stdout, script)
	return err
}

func (s *Session) completeCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "__complete",
		Hidden:   true,
		Operands: cmdline.Operands{Tail: cmdline.OnlyTail},
		Define:   func(*cmdline.Flags) cmdline.Action { return s.complete },
	}
}

// complete prints what the last of its words could become.
func (s *Session) complete(call *cmdline.Call) error {
	if len(call.Tail) == 0 {
		return nil
	}
	last := len(call.Tail) - 1
	candidates, err := s.candidates(call.Tail[:last], call.Tail[last])
	for _, candidate := range candidates {
		if strings.HasPrefix(candidate, call.Tail[last]) {
			_, _ = fmt.Fprintln(s.Stdout, candidate)
		}
	}
	return err
}

// candidates returns none for the value of a flag, and for the words of a command to run.
func (s *Session) candidates(before []string, partial string) ([]string, error) {
	typed, err := cmdline.Parse(s.table(), before)
	isOwnWord := err == nil && typed.Tail == nil && !slices.Contains(before, "--")
	if !isOwnWord {
		return nil, nil
	}
	noun := typed.Command.Operands.Names
	if noun == cmdline.Files || strings.HasPrefix(partial, "-") {
		return typed.Candidates(partial), nil
	}
	if err := s.requireWorkloads(s.Root()); err != nil {
		return nil, err
	}
	workloads, _ := s.program.Workloads.List(s)
	names := workloadNames(workloads)
	if noun != cmdline.Workloads {
		names = append(names, podCandidates(s.Root().Path, noun == cmdline.Targets, partial)...)
	}
	return names, nil
}

// podCandidates names pods, and with members also the apps and groups of the one that partial has come down to.
func podCandidates(root string, members bool, partial string) (names []string) {
	all, _ := pods.List(root)
	podName, _, qualified := strings.Cut(partial, "/")
	all = slices.DeleteFunc(all, func(pod *pods.Pod) bool {
		return !strings.HasPrefix(pod.Name, podName) || qualified && pod.Name != podName
	})
	for _, pod := range all {
		names = append(names, pod.Name)
	}
	if !members || len(all) != 1 {
		return names
	}
	if status, err := all[0].Status(); err == nil {
		for _, member := range status.Status.Targets() {
			names = append(names, all[0].Name+"/"+member)
		}
	}
	return names
}
