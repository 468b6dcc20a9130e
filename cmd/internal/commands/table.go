package commands

import (
	"fmt"
	"os"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/document"
)

// Table returns podinit's commands, for a program that describes them.
func Table() *cmdline.Command { return new(Session).table() }

func (s *Session) table() *cmdline.Command {
	table := &cmdline.Command{
		Name:    "podinit",
		Summary: "run a pod without a cluster, supervise its apps, and say why they died",
		Description: `Examples:
  podinit run pod.json          run a pod until it ends; Ctrl-C stops it
  podinit run -d pod.json       run it in the background
  podinit status                see its apps; also logs, why, exec, stop
  podinit validate pod.yaml     list every error, start nothing
  podinit run --help            the flags of one command`,
		Define: s.defineProgram,
		Subcommands: []cmdline.Command{
			s.runCommand(),
			s.validateCommand(),
			s.planCommand(),
			s.simulateCommand(),
			s.psCommand(),
			s.statusCommand(),
			s.topCommand(),
			s.inspectCommand(),
			s.whyCommand(),
			s.eventsCommand(),
			s.logsCommand(),
			s.metricsCommand(),
			s.startCommand(),
			s.stopCommand(),
			s.resumeCommand(),
			s.restartCommand(),
			s.signalCommand(),
			s.execCommand(),
			s.cpCommand(),
			s.waitCommand(),
			s.rmCommand(),
			s.gcCommand(),
			s.applyCommand(),
			s.reloadCommand(),
			s.upCommand(),
			s.downCommand(),
			s.scaleCommand(),
			s.rolloutCommand(),
			s.controllerCommand(),
			s.startOneCommand(),
			s.ociCommand(),
			s.initramfsCommand(),
			s.imageCommand(),
			s.volumeCommand(),
			s.schemaCommand(),
			s.versionCommand(),
			s.completionCommand(),
			s.completeCommand(),
			s.helpCommand(),
		},
	}
	s.addNamespaceFlag(table, false)
	return table
}

// defineProgram is for the flags before a command's name, and for a command line that names none.
func (s *Session) defineProgram(f *cmdline.Flags) cmdline.Action {
	var wantsVersion bool
	s.declareRoot(f)
	f.Optional(&s.host.Address, "host", "carry the command out in the virtual machine at `ADDRESS`: "+
		"unix:PATH, vsock:CID[:PORT] or vsock:PATH[:PORT]")
	f.Bool(&wantsVersion, "version v", "print the version")
	return func(call *cmdline.Call) error {
		switch {
		case wantsVersion:
			_, err := fmt.Fprintln(s.Stdout, "podinit version", s.program.versions().Version)
			return err
		case len(call.Operands) == 0:
			return call.WriteHelp(s.Stdout)
		default:
			return unknownCommand(call.Operands[0], call.Candidates(""))
		}
	}
}

func unknownCommand(word string, commands []string) error {
	meant := commandElsewhere(word)
	if info, err := os.Stat(word); err == nil && !info.IsDir() {
		meant = "run " + word
	} else if meant == "" {
		meant = document.Nearest(word, commands)
	}
	if meant == "" {
		return fmt.Errorf("%q is not a command; `podinit --help` lists them", word)
	}
	return fmt.Errorf("%q is not a command; did you mean `podinit %s`?", word, meant)
}

// commandElsewhere translates a command of docker or kubectl, and returns "" for any other word.
func commandElsewhere(word string) string {
	switch word {
	case "kill":
		return "signal"
	case "describe":
		return "status"
	case "stats":
		return "top"
	case "tag":
		return "image tag"
	case "get", "ls", "list":
		return "ps"
	case "delete":
		return "rm"
	case "prune":
		return "gc"
	case "create":
		return "apply"
	case "attach":
		return "logs -f"
	case "images":
		return "image ls"
	case "pull":
		return "image pull"
	case "rmi":
		return "image rm"
	case "load":
		return "image import"
	default:
		return ""
	}
}

// groupAction is the action of a command that only holds others. refusal follows a word that names none of them.
func (s *Session) groupAction(refusal string) cmdline.Action {
	return func(call *cmdline.Call) error {
		if len(call.Operands) > 0 {
			return fmt.Errorf("%q %s", call.Operands[0], refusal)
		}
		return call.WriteHelp(s.Stdout)
	}
}

func (s *Session) helpCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "help",
		Aliases:  []string{"h"},
		Summary:  "list the commands, or describe one",
		Operands: cmdline.Operands{Usage: "[COMMAND...]"},
		Define: func(*cmdline.Flags) cmdline.Action {
			return func(call *cmdline.Call) error { return s.dispatch(append([]string{"--help"}, call.Operands...)) }
		},
	}
}

// ociCommand is reached only after a flag, as in `podinit --root DIR oci`. Main takes the plain form by itself.
func (s *Session) ociCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "oci",
		Summary:  "act as an OCI runtime, with runc's command line; the same as podinit-oci",
		Operands: cmdline.Operands{Usage: "VERB", Tail: cmdline.OnlyTail},
		Define: func(*cmdline.Flags) cmdline.Action {
			return func(call *cmdline.Call) error {
				words := call.Tail
				if s.rootFlag != nil {
					words = append([]string{"--root", *s.rootFlag}, words...)
				}
				return ExitCode(s.program.runVerb(words))
			}
		},
	}
}
