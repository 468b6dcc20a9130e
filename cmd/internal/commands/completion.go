package commands

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"podinit/cmd/internal/cmdline"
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

// candidates returns none for the values of most flags, and for the words of a command to run.
func (s *Session) candidates(before []string, partial string) ([]string, error) {
	if values, isKnown, err := s.valuesOf(before); isKnown {
		return values, err
	}
	typed, err := cmdline.Parse(s.table(), before)
	isOwnWord := err == nil && typed.Tail == nil && !slices.Contains(before, "--")
	if !isOwnWord {
		return nil, nil
	}
	noun := typed.Command.Operands.Names
	if noun == cmdline.Files || strings.HasPrefix(partial, "-") {
		return typed.Candidates(partial), nil
	}
	return s.namesOf(noun, partial)
}
