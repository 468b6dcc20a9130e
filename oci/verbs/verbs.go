// Package verbs is the command line of podinit-oci, which is runc's.
package verbs

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/full"
	"podinit/internal/report"
	"podinit/oci/internal/lifecycle"
	"podinit/oci/internal/runspec"
)

// A StandIn is podinit itself, run in place of a bundle's program and confined as that would be.
type StandIn = lifecycle.StandIn

// ChooseStandIn gives nil for a bundle that is to run its own program. The
// files that it gives will be numbered from firstFD.
type ChooseStandIn func(id string, spec *specs.Spec, firstFD int) (*StandIn, error)

// A call is one run of the program.
type call struct {
	runtime lifecycle.Runtime
	version string
	standIn ChooseStandIn
	// library is nil in the core.
	library Library
	verb    verb
	flags   *flag.FlagSet
	args    []string
	// hasLog says that logs go to a file, and not to stderr.
	hasLog bool
}

// A verb is one subcommand, with its line of the help.
type verb struct {
	name, operands, purpose string
	do                      func(*call) error
}

func allVerbs() []verb {
	return []verb{
		{"create", "ID", "make a container of a bundle; its process waits for start", (*call).create},
		{"start", "ID", "let a created container run its program", (*call).start},
		{"run", "ID", "create and start, then wait for the end and delete", (*call).run},
		{"state", "ID", "print a container's state", (*call).state},
		{"kill", "ID [SIGNAL]", "signal a container's process; the default is TERM", (*call).kill},
		{"delete", "ID", "remove a stopped container", (*call).delete},
		{"exec", "ID [COMMAND [ARG...]]", "run another process in a container", (*call).exec},
		{"pause", "ID", "freeze a container's processes", (*call).pause},
		{"resume", "ID", "let a paused container go on", (*call).resume},
		{"ps", "ID [PS-OPTION...]", "list a container's processes", (*call).ps},
		{"list", "", "list the containers", (*call).list},
		{"update", "ID", "change a container's resources", (*call).update},
		{"events", "ID", "print a container's statistics and OOM kills", (*call).events},
		{"features", "", "print what this runtime supports", (*call).features},
		{"spec", "", "write a config.json to start from", (*call).spec},
	}
}

// An exitCode ends the program with that code and no message.
type exitCode int

func (c exitCode) Error() string { return "exit " + strconv.Itoa(int(c)) }

// Main runs one verb, and returns the exit code. The core passes a nil library, and is then
// replaced by the full program if the verb, the bundle or the container needs one.
func Main(args []string, version string, standIn ChooseStandIn, library Library) int {
	c := &call{args: args, version: version, standIn: standIn, library: library}
	c.runtime.Library = library
	err := c.dispatch()
	if missing, ok := errors.AsType[*lifecycle.NeedsLibraryError](err); ok {
		err = full.Exec(missing.Need, nil)
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	} else if err == nil {
		return 0
	}
	// containerd reads the last error in the log, and podman reads stderr.
	if c.hasLog {
		c.runtime.Reporter.Error(err)
	}
	_, _ = fmt.Fprintln(os.Stderr, "podinit-oci:", err)
	if c.verb.name == "exec" {
		const notTheCommands = 255
		return notTheCommands
	}
	return 1
}

func newFlags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

// dispatch takes the global flags, and runs the verb that follows them.
func (c *call) dispatch() error {
	c.flags = newFlags()
	root := c.text("root", "", "the `directory` that holds the containers' state (default /run/podinit-oci)")
	log := c.text("log", "", "log to this `file`, and not to stderr")
	format := c.text("log-format", "text", "`text` or json")
	debug := c.toggle("debug", "log more, such as the engine that is chosen, and why")
	showVersion := c.toggle("version v", "print the version")
	engine := c.text("engine", "auto", "`auto`, fast or libcontainer")
	rootless := c.text("rootless", "auto", "go without a cgroup that may not be made: `auto`, true or false")
	systemdCgroup := c.toggle("systemd-cgroup", "have systemd make the cgroup; cgroupsPath is slice:prefix:name")
	if err := c.parseFlags(); err != nil {
		return err
	}
	c.runtime.SystemdCgroup = *systemdCgroup
	if *showVersion {
		_, err := fmt.Printf("podinit-oci version %s\nspec: %s\n", c.version, specs.Version)
		return err
	}
	if len(c.args) == 0 || c.args[0] == "help" {
		return c.help()
	}
	if err := errors.Join(c.openLog(*log, *format, *debug), c.configure(*root, *engine, *rootless)); err != nil {
		return err
	}
	name, verbs := c.args[0], allVerbs()
	i := slices.IndexFunc(verbs, func(v verb) bool { return v.name == name })
	switch {
	case name == "checkpoint" || name == "restore":
		return fmt.Errorf("%s is not supported: podinit does not use CRIU", name)
	case i < 0:
		return fmt.Errorf("%q is not a verb; `podinit-oci --help` lists them", name)
	}
	c.verb = verbs[i]
	c.args = c.args[1:]
	c.flags = newFlags()
	return c.verb.do(c)
}

// openLog makes the reporter, which writes runc's forms since containerd reads them.
func (c *call) openLog(name, format string, debug bool) error {
	var options report.Options
	switch format {
	case "json":
		options.Format = report.RuncJSON
	case "text":
		options.Format = report.RuncText
	default:
		return fmt.Errorf("--log-format: %q is neither text nor json", format)
	}
	if debug {
		options.Level = report.Debug
	}
	out := os.Stderr
	if name != "" {
		var err error
		if out, err = os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644); err != nil {
			return fmt.Errorf("--log: %w", err)
		}
		c.hasLog = true
	}
	c.runtime.Reporter = report.New(out, options)
	if c.library != nil {
		c.library.ForwardLog(c.runtime.Reporter)
	}
	return nil
}

// configure applies --root, --engine and --rootless.
func (c *call) configure(root, engine, rootless string) (err error) {
	switch engine {
	case "auto":
	case string(runspec.Fast), string(runspec.Libcontainer):
		c.runtime.Engine = runspec.Engine(engine)
	default:
		return fmt.Errorf("--engine: %q is not auto, fast or libcontainer", engine)
	}
	if rootless == "auto" {
		c.runtime.RootlessCgroups = c.lacksCgroupRights()
	} else if c.runtime.RootlessCgroups, err = strconv.ParseBool(rootless); err != nil {
		return fmt.Errorf("--rootless: %q is not auto, true or false", rootless)
	}
	if root == "" {
		root = defaultRoot()
	}
	c.runtime.Root, err = filepath.Abs(root)
	return err
}

// lacksCgroupRights decides --rootless auto.
func (c *call) lacksCgroupRights() bool {
	switch {
	case os.Geteuid() != 0:
		return true
	case !userns.RunningInUserNS():
		return false
	case c.runtime.SystemdCgroup:
		// Only a new container asks, and with systemd the full program makes that.
		return c.library != nil && c.library.SystemdIsAUsers()
	default:
		return true
	}
}

// defaultRoot takes root in a user namespace, as under rootless podman, for the user that it is.
func defaultRoot() string {
	dir := os.Getenv("XDG_RUNTIME_DIR")
	if dir == "" || os.Geteuid() == 0 && (!userns.RunningInUserNS() || os.Getenv("USER") == "root") {
		dir = "/run"
	}
	return filepath.Join(dir, "podinit-oci")
}
