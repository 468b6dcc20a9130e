package cmdline

import (
	"errors"
	"fmt"
	"strings"
)

// A Call is a command line that has been read. The values of its flags are in the action's request.
type Call struct {
	Command *Command
	// Path is the command's name after those of the commands above it, as in "podinit image ls".
	Path  string
	Flags *Flags
	// Operands are those before any tail. For a command with subcommands, they begin with a word that names none.
	Operands []string
	// Tail is nil unless the command line has one, which may be empty.
	Tail []string
	// Help is set if the user wants the command's help in place of its action.
	Help bool
	// Invalid is all that is wrong with the values of the flags and the number of operands.
	Invalid error

	action Action
}

// Parse reads the words that follow the program's name. It has no effect but on the requests that Define makes.
func Parse(program *Command, words []string) (*Call, error) {
	call := &Call{Command: program, Path: program.Name}
	for {
		call.Flags, call.action = call.Command.define()
		var flagWords []string
		var sub *Command
		if len(call.Command.Subcommands) > 0 {
			flagWords, sub, words = call.findSubcommand(words)
		} else {
			flagWords = call.sortWords(words)
		}
		if err := call.Flags.parse(flagWords); err != nil {
			return nil, call.UsageError(err)
		}
		call.Help = call.Help || call.Flags.help
		call.Invalid = errors.Join(call.Invalid, call.Flags.invalid)
		if sub == nil {
			call.Invalid = errors.Join(call.Invalid, call.checkOperands())
			return call, nil
		}
		call.Command = sub
		call.Path += " " + sub.Name
	}
}

// findSubcommand returns the command's own flags, the subcommand if one is named, and the words that are for it.
func (c *Call) findSubcommand(words []string) (own []string, sub *Command, rest []string) {
	var shared []string
	for len(words) > 0 && IsFlag(words[0]) {
		if words[0] == "--" {
			words = words[1:]
			break
		}
		taken, after, known := c.Flags.take(words)
		if !known && c.Command.SharesFlags {
			taken, after = c.Command.takeSharedFlag(words)
			shared = append(shared, taken...)
		} else {
			own = append(own, taken...)
		}
		words = after
	}
	if len(words) > 0 {
		sub = c.Command.subcommand(words[0])
	}
	if sub == nil {
		c.Operands = words
		return append(own, shared...), nil, nil
	}
	return own, sub, append(shared, words[1:]...)
}

// takeSharedFlag is Flags.take by the first subcommand that knows the flag.
func (c *Command) takeSharedFlag(words []string) (taken, rest []string) {
	for i := range c.Subcommands {
		if taken, rest, known := c.Subcommands[i].Flags().take(words); known {
			return taken, rest
		}
	}
	return words[:1], words[1:]
}

// sortWords sets the operands and the tail, and returns the flags, which may stand on either side of an operand.
func (c *Call) sortWords(words []string) (flagWords []string) {
	tail := c.Command.Operands.Tail
	if tail == OnlyTail {
		c.Tail = append([]string{}, words...)
		return nil
	}
	for len(words) > 0 {
		switch word := words[0]; {
		case word == "--" && tail != NoTail:
			c.Tail = words[1:]
			return flagWords
		case word == "--":
			c.Operands = append(c.Operands, words[1:]...)
			return flagWords
		case IsFlag(word):
			var taken []string
			taken, words, _ = c.Flags.take(words)
			flagWords = append(flagWords, taken...)
		case tail == TailAfterOperand && len(c.Operands) > 0:
			c.Tail = words
			return flagWords
		default:
			c.Operands = append(c.Operands, word)
			words = words[1:]
		}
	}
	return flagWords
}

func (c *Call) checkOperands() error {
	var problem string
	operands := &c.Command.Operands
	switch count := len(c.Operands); {
	case operands.Needs != "" && count == 0 && c.Tail == nil:
		problem = " needs " + operands.Needs
	case operands.Most == None && count > 0:
		problem = " takes no operands"
	case operands.Most == OneTarget && count > 1:
		problem = " takes one target"
	default:
		return nil
	}
	_, name, _ := strings.Cut(c.Path, " ")
	if operands.Hint != "" {
		return errors.New(name + problem + "; " + operands.Hint)
	}
	return c.UsageError(errors.New(name + problem))
}

// UsageError adds to err where the command's help is.
func (c *Call) UsageError(err error) error { return fmt.Errorf("%w; see `%s --help`", err, c.Path) }

// Operand returns the operand at that index, or "" if there is none.
func (c *Call) Operand(index int) string {
	if index < 0 || index >= len(c.Operands) {
		return ""
	}
	return c.Operands[index]
}

// WantsHelp reports whether the command's help is the answer. A name that is no subcommand's is an error even so.
func (c *Call) WantsHelp() bool {
	return c.Help && (len(c.Command.Subcommands) == 0 || len(c.Operands) == 0)
}

// Run calls the action, unless the call is invalid.
func (c *Call) Run() error {
	if c.Invalid != nil && !c.Command.RunsIfInvalid {
		return c.Invalid
	}
	return c.action(c)
}

// Candidates returns the flags or the subcommands that a partial word may be the start of, among others.
func (c *Call) Candidates(partial string) (words []string) {
	if strings.HasPrefix(partial, "-") {
		for _, declared := range c.Flags.Visible() {
			words = append(words, Spell(declared.Names[0]))
		}
		return words
	}
	for _, sub := range c.Command.Visible() {
		words = append(words, sub.Name)
	}
	return words
}
