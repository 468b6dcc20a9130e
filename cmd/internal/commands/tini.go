package commands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/stage1"
)

const tiniHelp = `Usage: %[1]s [OPTION...] [--] PROGRAM [ARG...]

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

// isTini knows the names of tini itself, and those at which engines mount an init.
func isTini(program string) bool {
	return program == "/dev/init" ||
		slices.Contains([]string{"tini", "tini-static", "docker-init", "podman-init"}, filepath.Base(program))
}

// tiniLevel is how much is said, in the numbers of TINI_VERBOSITY.
type tiniLevel int

const (
	tiniWarning tiniLevel = iota + 1
	tiniInfo
	tiniDebug
)

type tiniOptions struct {
	stage1.Tini
	level       tiniLevel
	warnOfReaps bool
	successes   []int
	// answer, if set, is printed in place of running anything.
	answer string
}

func asTini() (code int, taken bool) {
	if len(os.Args) == 0 || !isTini(os.Args[0]) {
		return 0, false
	}
	name := filepath.Base(os.Args[0])
	o, err := parseTini(name, os.Args[1:])
	switch {
	case err != nil:
		_, _ = fmt.Fprintf(os.Stderr, "%[1]s: %[2]v; see `%[1]s -h`\n", name, err)
		return 1, true
	case o.answer != "":
		fmt.Print(o.answer)
		return 0, true
	}
	return o.run(name), true
}

func (o *tiniOptions) run(name string) int {
	say := func(level tiniLevel, message string) {
		if o.level >= level {
			// os.Stderr would end the process if its reader had gone.
			_, _ = unix.Write(unix.Stderr, []byte(name+": "+message+"\n"))
		}
	}
	if !o.Subreaper && os.Getpid() != 1 {
		say(tiniWarning, "warning: this is not PID 1, so orphans go elsewhere; give -s, or set TINI_SUBREAPER")
	}
	o.Started = func(pid int) { say(tiniInfo, "started "+o.Argv[0]+" as pid "+strconv.Itoa(pid)) }
	o.Passing = func(signal unix.Signal) { say(tiniDebug, "passing on "+string(manifest.SignalOf(int(signal)))) }
	o.Reaped = func(pid int) {
		if message := "reaped an orphan, pid " + strconv.Itoa(pid); o.warnOfReaps {
			say(tiniWarning, "warning: "+message)
		} else {
			say(tiniDebug, message)
		}
	}
	boundRuntime()
	if err := reservePids(1, true); err != nil {
		// What runs under tini must run here too.
		say(tiniWarning, "warning: "+err.Error()+", or a program that uses it up can crash podinit")
	}
	code, err := o.Run()
	if err != nil {
		say(0, err.Error())
	} else {
		say(tiniInfo, o.Argv[0]+" exited with code "+strconv.Itoa(code))
	}
	if slices.Contains(o.successes, code) {
		return 0
	}
	return code
}

func parseTini(name string, words []string) (o *tiniOptions, err error) {
	o = &tiniOptions{level: tiniWarning}
	if slices.Equal(words, []string{"--version"}) {
		// Docker reads this form. The number is that of the tini whose flags these are.
		o.answer = "tini version 0.19.0 - podinit." + currentVersion().Version + "\n"
		return o, nil
	}
	for len(words) > 0 && isFlag(words[0]) && words[0] != "--" && o.answer == "" {
		if words, err = o.readFlags(name, words[0][1:], words[1:]); err != nil {
			return nil, err
		}
	}
	// tini also takes `PROGRAM -- ARG...`.
	if first := slices.IndexFunc(words, isFlag); first >= 0 && words[first] == "--" {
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
		o.level = tiniLevel(max(level, 0))
	}
	return o, nil
}

// readFlags reads one word of them, as in -sge3, and returns the words that it has not used.
func (o *tiniOptions) readFlags(name, letters string, rest []string) ([]string, error) {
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
			o.answer = fmt.Sprintf(tiniHelp, name)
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

func (o *tiniOptions) readValue(flag rune, value string) error {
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
