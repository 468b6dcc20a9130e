// Package tini is podinit under the name of tini, or of an engine's init: it reads tini's options and runs one program.
package tini

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/threads"
	"podinit/manifest"
	"podinit/stage1"
)

const help = `Usage: %[1]s [OPTION...] [--] PROGRAM [ARG...]

This is podinit. Under this name it runs one program, passes signals on to it,
reaps orphans, and exits with its code.

  -s         adopt orphans even when not PID 1 (or set TINI_SUBREAPER)
  -g         signal the program's process group (or set TINI_KILL_PROCESS_GROUP)
  -e CODE    exit 0 in place of CODE; may be repeated
  -p SIGNAL  get SIGNAL, such as SIGTERM, when the parent dies
  -w         warn of each orphan that is reaped
  -v         say more; up to three times (or set TINI_VERBOSITY, from 0 to 4)
  -h, -l, --version
`

// IsName reports whether a program's name is one of tini's, or one at which an engine mounts an init.
func IsName(program string) bool {
	return program == "/dev/init" ||
		slices.Contains([]string{"tini", "tini-static", "docker-init", "podman-init"}, filepath.Base(program))
}

// verbosity is how much is said, in the numbers of TINI_VERBOSITY.
type verbosity int

const (
	warnings verbosity = iota + 1
	info
	debug
)

// options are what the command line and the environment ask for.
type options struct {
	stage1.Tini
	level       verbosity
	warnOfReaps bool
	successes   []int
	// answer, if set, is printed in place of running anything.
	answer string
}

// Main runs what the words after the program's name ask for, and returns the exit code. version is podinit's.
func Main(name string, words []string, version string) int {
	o, err := parse(name, words, version)
	switch {
	case err != nil:
		_, _ = fmt.Fprintf(os.Stderr, "%[1]s: %[2]v; see `%[1]s -h`\n", name, err)
		return 1
	case o.answer != "":
		fmt.Print(o.answer)
		return 0
	}
	return o.run(name)
}

// run runs the program to its end, and says as much of that as the verbosity asks.
func (o *options) run(name string) int {
	say := func(level verbosity, message string) {
		if o.level >= level {
			// os.Stderr would end the process if its reader had gone.
			_, _ = unix.Write(unix.Stderr, []byte(name+": "+message+"\n"))
		}
	}
	if !o.Subreaper && os.Getpid() != 1 {
		say(warnings, "warning: this is not PID 1, so orphans go elsewhere; give -s, or set TINI_SUBREAPER")
	}
	o.Started = func(pid int) { say(info, "started "+o.Argv[0]+" as pid "+strconv.Itoa(pid)) }
	o.Passing = func(signal unix.Signal) { say(debug, "passing on "+string(manifest.SignalOf(int(signal)))) }
	o.Reaped = func(pid int) {
		message := "reaped an orphan, pid " + strconv.Itoa(pid)
		if o.warnOfReaps {
			say(warnings, "warning: "+message)
		} else {
			say(debug, message)
		}
	}
	threads.BoundRuntime()
	if err := threads.ReservePids(1, true); err != nil {
		// What runs under tini must run here too.
		say(warnings, "warning: "+err.Error()+", or a program that uses it up can crash podinit")
	}
	code, err := o.Run()
	if err != nil {
		say(0, err.Error())
	} else {
		say(info, o.Argv[0]+" exited with code "+strconv.Itoa(code))
	}
	if slices.Contains(o.successes, code) {
		return 0
	}
	return code
}

// parse reads the command line as tini's getopt does, and then the environment.
func parse(name string, words []string, version string) (o *options, err error) {
	o = &options{level: warnings}
	if slices.Equal(words, []string{"--version"}) {
		// Docker reads this form. The number is that of the tini whose flags these are.
		o.answer = "tini version 0.19.0 - podinit." + version + "\n"
		return o, nil
	}
	for len(words) > 0 && cmdline.IsFlag(words[0]) && words[0] != "--" && o.answer == "" {
		if words, err = o.readFlags(name, words[0][1:], words[1:]); err != nil {
			return nil, err
		}
	}
	// tini also takes `PROGRAM -- ARG...`.
	if first := slices.IndexFunc(words, cmdline.IsFlag); first >= 0 && words[first] == "--" {
		words = slices.Concat(words[:first], words[first+1:])
	}
	o.Argv = words
	if len(words) == 0 && o.answer == "" {
		return nil, errors.New("name a program to run")
	}
	_, subreaper := os.LookupEnv("TINI_SUBREAPER")
	_, group := os.LookupEnv("TINI_KILL_PROCESS_GROUP")
	o.Subreaper, o.Group = o.Subreaper || subreaper, o.Group || group
	if text, set := os.LookupEnv("TINI_VERBOSITY"); set {
		level, _ := strconv.Atoi(text)
		o.level = verbosity(max(level, 0))
	}
	return o, nil
}

// readFlags reads one word of them, as in -sge3, and returns the words that it has not used.
func (o *options) readFlags(name, letters string, rest []string) ([]string, error) {
	for i, letter := range letters {
		switch letter {
		case 's':
			o.Subreaper = true
		case 'g':
			o.Group = true
		case 'w':
			o.warnOfReaps = true
		case 'v':
			o.level++
		case 'h':
			o.answer = fmt.Sprintf(help, name)
		case 'l':
			o.answer = "This is podinit, which is under the Apache License, Version 2.0.\n"
		case 'e', 'p':
			if value := letters[i+1:]; value != "" {
				return rest, o.readValue(letter, value)
			} else if len(rest) == 0 {
				return nil, fmt.Errorf("-%c needs a value", letter)
			}
			return rest[1:], o.readValue(letter, rest[0])
		default:
			return nil, fmt.Errorf("%q is not an option", "-"+strings.TrimLeft(letters, "sgwv"))
		}
	}
	return rest, nil
}

func (o *options) readValue(flag rune, value string) error {
	if flag == 'p' {
		signal, err := manifest.ParseSignal(value)
		if err != nil {
			return fmt.Errorf("-p: %w", err)
		}
		o.ParentDeath = unix.Signal(signal.Number())
		return nil
	}
	code, err := strconv.ParseUint(value, 10, 8)
	if err != nil {
		return fmt.Errorf("-e: %q is not an exit code, from 0 to 255", value)
	}
	o.successes = append(o.successes, int(code))
	return nil
}
