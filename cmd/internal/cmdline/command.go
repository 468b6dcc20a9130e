// Package cmdline reads a command line by a table of commands, and writes help from the same table.
//
// It is a thin layer over the standard flag package, which adds subcommands, flags after operands and
// bundled letters. The usual libraries render help with text/template, whose reflection keeps the linker
// from dropping unused methods, and so would grow every PID 1.
package cmdline

import "slices"

// A Command is one entry of the table.
type Command struct {
	Name    string
	Aliases []string
	// Summary is one line, and Description any number. An indented line is an example.
	Summary, Description string
	// Hidden keeps the command out of help and completion.
	Hidden   bool
	Operands Operands
	// Subcommands, if there are any, are what the first operand chooses from.
	Subcommands []Command
	// SharesFlags lets the flags of a subcommand stand before its name.
	SharesFlags bool
	// Define declares the flags, each bound to a field of a new request, and returns the action that carries
	// the request out. It is called only for the commands that are typed, so a start pays for no others.
	Define func(*Flags) Action
	// RunsIfInvalid has the action called in spite of Call.Invalid, for it to report in its own way.
	RunsIfInvalid bool
}

// An Action carries out a command.
type Action func(*Call) error

// Operands describes the words of a command that are not flags.
type Operands struct {
	// Usage shows them in help.
	Usage string
	// Names is what they name, for completion.
	Names Noun
	// Needs, if set, makes one operand required, and completes the sentence "COMMAND needs ...".
	Needs string
	Most  Most
	// Hint follows an error about their number, in place of a pointer to help.
	Hint string
	Tail Tail
}

// A Noun is a kind of thing that operands name.
type Noun int

// The nouns. Files is for whatever the shell completes by itself.
const (
	Files Noun = iota
	// Targets are workloads, pods, and the apps and groups of pods.
	Targets
	// Pods includes workloads.
	Pods
	Workloads
	// CopyEnds are targets that a colon and a path follow, or else files.
	CopyEnds
	Claims
	Images
)

// Most limits the number of operands.
type Most int

// The limits.
const (
	AnyNumber Most = iota
	None
	OneTarget
)

// Tail says where the words begin that are another program's, and so are not searched for flags.
type Tail int

const (
	// NoTail has "--" end the flags, and no more.
	NoTail Tail = iota
	// TailOrOperands has the tail follow "--". There need then be no operand.
	TailOrOperands
	// TailAfterOperand has the tail follow "--", or begin at the second operand.
	TailAfterOperand
	// OnlyTail has it begin right after the command's name.
	OnlyTail
)

// Visible returns the subcommands that help and completion list.
func (c *Command) Visible() (visible []*Command) {
	for i := range c.Subcommands {
		if !c.Subcommands[i].Hidden {
			visible = append(visible, &c.Subcommands[i])
		}
	}
	return visible
}

// Flags returns the command's flags, bound to a request that is thrown away.
func (c *Command) Flags() *Flags {
	flags, _ := c.define()
	return flags
}

func (c *Command) define() (*Flags, Action) {
	flags := &Flags{}
	action := c.Define(flags)
	flags.Bool(&flags.help, "help h", "show help")
	return flags, action
}

func (c *Command) subcommand(name string) *Command {
	for i := range c.Subcommands {
		if sub := &c.Subcommands[i]; sub.Name == name || slices.Contains(sub.Aliases, name) {
			return sub
		}
	}
	return nil
}
