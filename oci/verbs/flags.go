package verbs

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"podinit/oci/internal/lifecycle"
)

// define gives one value a long name and perhaps a short one, as in "bundle b".
func (c *call) define(names string, long func(name string)) {
	name, short, _ := strings.Cut(names, " ")
	long(name)
	if short != "" {
		c.flags.Var(c.flags.Lookup(name).Value, short, name)
	}
}

func (c *call) text(names, initial, usage string) (value *string) {
	c.define(names, func(name string) { value = c.flags.String(name, initial, usage) })
	return value
}

func (c *call) toggle(names, usage string) (value *bool) {
	c.define(names, func(name string) { value = c.flags.Bool(name, false, usage) })
	return value
}

// each calls take for each time that the flag is given.
func (c *call) each(names, usage string, take func(string) error) {
	c.define(names, func(name string) { c.flags.Func(name, usage, take) })
}

func (c *call) command() string { return strings.TrimSpace("podinit-oci " + c.verb.name) }

// parseFlags takes the flags up to the next operand.
func (c *call) parseFlags() error {
	switch err := c.flags.Parse(c.args); {
	case errors.Is(err, flag.ErrHelp):
		return c.help()
	case err != nil:
		return fmt.Errorf("%w; see `%s --help`", err, c.command())
	}
	c.args = c.flags.Args()
	return nil
}

// operands takes flags from either side of them.
func (c *call) operands(least, most int) (operands []string, err error) {
	for {
		if err := c.parseFlags(); err != nil {
			return nil, err
		}
		if len(c.args) == 0 {
			break
		}
		operands, c.args = append(operands, c.args[0]), c.args[1:]
	}
	if len(operands) < least || len(operands) > most {
		return nil, c.usageError()
	}
	return operands, nil
}

func (c *call) usageError() error {
	return fmt.Errorf("usage: %s", strings.TrimSpace(c.command()+" [FLAG...] "+c.verb.operands))
}

// container is for a verb whose one operand is an id.
func (c *call) container() (*lifecycle.Container, error) {
	operands, err := c.operands(1, 1)
	if err != nil {
		return nil, err
	}
	return c.runtime.Load(operands[0])
}

// containerAndWords is for a verb that leaves all after the id to another program.
func (c *call) containerAndWords() (*lifecycle.Container, []string, error) {
	if err := c.parseFlags(); err != nil {
		return nil, nil, err
	}
	if len(c.args) == 0 {
		return nil, nil, c.usageError()
	}
	words := c.args[1:]
	if len(words) > 0 && words[0] == "--" {
		words = words[1:]
	}
	container, err := c.runtime.Load(c.args[0])
	return container, words, err
}

// help prints the usage of the verb, or of the program, and returns exit code 0.
func (c *call) help() error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if c.verb.name != "" {
		_, _ = fmt.Fprintf(out, "%s: %s\n\n%s\n", c.command(), c.verb.purpose, c.usageError())
	} else {
		_, _ = fmt.Fprint(out, "podinit-oci: an OCI runtime, with runc's command line\n\n")
		_, _ = fmt.Fprint(out, "usage: podinit-oci [FLAG...] VERB ...\n\n")
		for _, v := range allVerbs() {
			_, _ = fmt.Fprintf(out, "  %s\t%s\n", v.name, v.purpose)
		}
	}
	_, _ = fmt.Fprintln(out)
	short := map[string]string{}
	c.flags.VisitAll(func(f *flag.Flag) {
		if len(f.Name) == 1 {
			short[f.Usage] = "-" + f.Name + ", "
		}
	})
	c.flags.VisitAll(func(f *flag.Flag) {
		if value, usage := flag.UnquoteUsage(f); len(f.Name) > 1 {
			_, _ = fmt.Fprintf(out, "  %s--%s %s\t%s\n", short[f.Name], f.Name, value, usage)
		}
	})
	if err := out.Flush(); err != nil {
		return err
	}
	return exitCode(0)
}
