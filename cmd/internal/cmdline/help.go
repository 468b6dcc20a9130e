package cmdline

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// WriteHelp writes what --help prints.
func (c *Call) WriteHelp(w io.Writer) error {
	var text strings.Builder
	section := func(title, body string) {
		if body == "" {
			return
		}
		text.WriteString(title + ":\n")
		for line := range strings.Lines(body) {
			text.WriteString(strings.TrimRight("   "+line, " \n") + "\n")
		}
		text.WriteString("\n")
	}
	var commands, flags [][2]string
	for _, sub := range c.Command.Visible() {
		names := strings.Join(append([]string{sub.Name}, sub.Aliases...), ", ")
		commands = append(commands, [2]string{names, sub.Summary})
	}
	for _, declared := range c.Flags.Visible() {
		flags = append(flags, [2]string{declared.Synopsis(), declared.Meaning()})
	}
	section("NAME", c.Path+" - "+c.Command.Summary)
	section("USAGE", c.Command.Synopsis(c.Path))
	section("DESCRIPTION", c.Command.Description)
	section("COMMANDS", columns(commands))
	section("OPTIONS", columns(flags))
	_, err := io.WriteString(w, strings.TrimSuffix(text.String(), "\n"))
	return err
}

func columns(rows [][2]string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", row[0], row[1])
	}
	_ = table.Flush()
	return text.String()
}

// Synopsis shows how the command is typed, given its path.
func (c *Command) Synopsis(path string) string {
	if len(c.Subcommands) > 0 {
		return path + " COMMAND [FLAG...] [OPERAND...]"
	}
	return strings.TrimSpace(path + " [FLAG...] " + c.Operands.Usage)
}

// Synopsis shows how the flag is typed, as in "--output, -o FORMAT".
func (f *Flag) Synopsis() string {
	spellings := make([]string, len(f.Names))
	for i, name := range f.Names {
		spellings[i] = Spell(name)
	}
	_, quoted, _ := strings.Cut(f.usage, "`")
	value, _, _ := strings.Cut(quoted, "`")
	return strings.TrimSpace(strings.Join(spellings, ", ") + " " + value)
}

// Meaning says what the flag does, what its default is, and whether it may be repeated.
func (f *Flag) Meaning() string {
	meaning := strings.Replace(f.usage, "`", "", 2)
	// The synopsis already shows a value that only heads the usage, as in "`MODE`: pod or none".
	if _, rest, found := strings.Cut(f.usage, "`: "); found && strings.HasPrefix(f.usage, "`") {
		meaning = rest
	}
	if f.Default != "" {
		meaning += " (default: " + f.Default + ")"
	}
	if f.repeats {
		meaning += " (may be repeated)"
	}
	return meaning
}
