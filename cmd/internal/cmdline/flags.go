package cmdline

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Flags are those of one command. In the methods that declare one, names is its names with
// spaces between them, and a `WORD` in back quotes in usage stands for its value.
type Flags struct {
	all  []*Flag
	help bool
	// invalid gathers what is wrong with the values, so that all of it is reported together.
	invalid error
}

// A Flag is one flag, with all its names.
type Flag struct {
	Names []string
	// Default says, for help, what holds when the flag is left out.
	Default string
	// Hidden keeps the flag out of help and completion.
	Hidden bool
	// Given holds each value that the command line had for it.
	Given []string

	usage           string
	isBool, repeats bool
	choices         []string
	set             func(value string) error
}

// Func declares a flag whose value set reads. Its error becomes part of Call.Invalid, after the flag's name.
func (f *Flags) Func(names, usage string, set func(value string) error) *Flag {
	declared := &Flag{Names: strings.Fields(names), usage: usage, set: set}
	f.all = append(f.all, declared)
	return declared
}

// Repeated is Func for a flag whose values add up.
func (f *Flags) Repeated(names, usage string, add func(value string) error) *Flag {
	declared := f.Func(names, usage, add)
	declared.repeats = true
	return declared
}

// Bool declares a flag that takes no value, unless after "=".
func (f *Flags) Bool(into *bool, names, usage string) *Flag {
	declared := f.Func(names, usage, func(value string) (err error) {
		if *into, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%q is neither true nor false", value)
		}
		return nil
	})
	declared.isBool = true
	return declared
}

// String declares a flag with any text as its value. What into holds already is the default.
func (f *Flags) String(into *string, names, usage string) *Flag {
	declared := f.Func(names, usage, func(value string) error {
		*into = value
		return nil
	})
	declared.Default = *into
	return declared
}

// Optional is String for a flag whose empty value differs from none. into stays nil unless it is given.
func (f *Flags) Optional(into **string, names, usage string) *Flag {
	return f.Func(names, usage, func(value string) error {
		*into = &value
		return nil
	})
}

// Strings declares a flag that may be repeated, and gathers its values.
func (f *Flags) Strings(into *[]string, names, usage string) *Flag {
	return f.Repeated(names, usage, func(value string) error {
		*into = append(*into, value)
		return nil
	})
}

// Choice is String for a flag whose value must be one of choices.
func (f *Flags) Choice(into *string, names, usage string, choices ...string) *Flag {
	declared := f.Func(names, usage, func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
		}
		*into = value
		return nil
	})
	declared.Default = *into
	declared.choices = choices
	return declared
}

// All returns the flags that have been declared so far, in order.
func (f *Flags) All() []*Flag { return f.all }

// Visible returns the flags that help and completion list.
func (f *Flags) Visible() []*Flag {
	return slices.DeleteFunc(slices.Clone(f.all), func(declared *Flag) bool { return declared.Hidden })
}

func (f *Flags) lookup(name string) *Flag {
	for _, declared := range f.all {
		if slices.Contains(declared.Names, name) {
			return declared
		}
	}
	return nil
}

// take splits off the flag that words begin with, and its value. It spells bundled letters out, as in -it and -ojson.
func (f *Flags) take(words []string) (taken, rest []string, known bool) {
	name, _, hasValue := strings.Cut(strings.TrimPrefix(words[0][1:], "-"), "=")
	taken, rest = []string{words[0]}, words[1:]
	last := f.lookup(name)
	if last == nil && !hasValue {
		var letters []string
		if letters, last, hasValue = f.unbundle(words[0][1:]); last != nil {
			taken = letters
		}
	}
	if last != nil && !last.isBool && !hasValue && len(rest) > 0 {
		return append(taken, rest[0]), rest[1:], true
	}
	return taken, rest, last != nil
}

// unbundle gives a nil last if letters are not all flags. A value may follow the last letter only if it
// is one of the flag's choices, lest a mistyped long name pass for a letter and a value.
func (f *Flags) unbundle(letters string) (words []string, last *Flag, hasValue bool) {
	for i := range len(letters) {
		letter, after := letters[i:i+1], letters[i+1:]
		last = f.lookup(letter)
		switch {
		case last == nil:
			return nil, nil, false
		case last.isBool || after == "":
			words = append(words, "-"+letter)
		case slices.Contains(last.choices, after):
			return append(words, "-"+letter, after), last, true
		default:
			return nil, nil, false
		}
	}
	return words, last, false
}

// parse sets the flags from words, which hold no operand. Its error is one of syntax.
func (f *Flags) parse(words []string) error {
	if len(words) == 0 {
		return nil
	}
	set := flag.NewFlagSet("", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage = func() {}
	for _, declared := range f.all {
		record := func(value string) error {
			declared.Given = append(declared.Given, value)
			if err := declared.set(value); err != nil {
				f.invalid = errors.Join(f.invalid, fmt.Errorf("%s: %w", Spell(declared.Names[0]), err))
			}
			return nil
		}
		for _, name := range declared.Names {
			if declared.isBool {
				set.BoolFunc(name, "", record)
			} else {
				set.Func(name, "", record)
			}
		}
	}
	return set.Parse(words)
}

// Spell puts one dash before a letter, and two before a longer name. Users may type either number before both.
func Spell(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// IsFlag reports whether a word has the form of a flag. "-" is an operand.
func IsFlag(word string) bool { return len(word) > 1 && word[0] == '-' }
