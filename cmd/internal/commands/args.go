package commands

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves a command's flags ahead of its operands, since the parser
// stops at the first operand and users write flags on either side.
func flagsFirst(app *cli.App, args []string) []string {
	at := 1
	for at < len(args) && isFlag(args[at]) {
		at += wordsOfFlag(app.Flags, args[at])
	}
	if at >= len(args) || app.Command(args[at]) == nil || app.Command(args[at]).SkipFlagParsing {
		return args
	}
	known := app.Command(args[at]).Flags
	sorted := slices.Clone(args[:at+1])
	var operands []string
	// The words of a command to run are its own, flags and "--" among them.
	takesCommand := strings.Contains(app.Command(args[at]).ArgsUsage, "COMMAND")
	// For run, it is "--" that tells a command from manifests.
	mayTakeCommand := args[at] == "run"
	for rest := args[at+1:]; len(rest) > 0; {
		switch words := wordsOfFlag(known, rest[0]); {
		case takesCommand && (rest[0] == "--" || len(operands) > 0 && !isFlag(rest[0])):
			operands, rest = append(operands, rest...), nil
		case mayTakeCommand && rest[0] == "--" && len(operands) == 0:
			operands, rest = rest, nil
		case rest[0] == "--":
			operands, rest = append(operands, rest[1:]...), nil
		case rest[0] == "-ojson":
			sorted, rest = append(sorted, "-o", "json"), rest[1:]
		case !isFlag(rest[0]):
			operands, rest = append(operands, rest[0]), rest[1:]
		case words > len(rest):
			// Left last, so that the parser reports the missing value.
			return append(sorted, rest...)
		default:
			sorted, rest = append(sorted, rest[:words]...), rest[words:]
		}
	}
	return slices.Concat(sorted, []string{"--"}, operands)
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// wordsOfFlag is 2 for a flag whose value is the next word, else 1.
func wordsOfFlag(known []cli.Flag, word string) int {
	for _, flag := range known {
		if valued, ok := flag.(cli.DocGenerationFlag); ok && valued.TakesValue() &&
			slices.Contains(flag.Names(), strings.TrimLeft(word, "-")) {
			return 2
		}
	}
	return 1
}
