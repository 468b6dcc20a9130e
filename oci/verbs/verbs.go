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
	"time"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups/systemd"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"

	"podinit/oci"
	"podinit/oci/internal/lifecycle"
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
	verb    verb
	flags   *flag.FlagSet
	args    []string
	// hasLog says that logs go to a file, and not to stderr.
	hasLog bool
}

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

// Main returns the exit code.
func Main(args []string, version string, standIn ChooseStandIn) int {
	c := &call{args: args, version: version, standIn: standIn}
	err := c.dispatch()
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	} else if err == nil {
		return 0
	}
	// containerd reads the last error in the log, and podman reads stderr.
	if c.hasLog {
		logrus.Error(err)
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

func (c *call) dispatch() error {
	c.flags = newFlags()
	root := c.text("root", "", "the `directory` that holds the containers' state (default /run/podinit-oci)")
	log, format := c.text(
		"log",
		"",
		"log to this `file`, and not to stderr",
	), c.text(
		"log-format",
		"text",
		"`text` or json",
	)
	debug, showVersion := c.toggle(
		"debug",
		"log more, such as the engine that is chosen, and why",
	), c.toggle(
		"version v",
		"print the version",
	)
	engine := c.text("engine", "auto", "`auto`, fast or libcontainer")
	rootless := c.text("rootless", "auto", "go without a cgroup that may not be made: `auto`, true or false")
	c.flags.BoolVar(
		&c.runtime.SystemdCgroup,
		"systemd-cgroup",
		false,
		"have systemd make the cgroup; cgroupsPath is slice:prefix:name",
	)
	if err := c.parseFlags(); err != nil {
		return err
	}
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
	c.verb, c.args, c.flags = verbs[i], c.args[1:], newFlags()
	return c.verb.do(c)
}

func (c *call) openLog(name, format string, debug bool) error {
	switch format {
	case "json":
		logrus.SetFormatter(&logrus.JSONFormatter{})
	case "text":
		logrus.SetFormatter(&logrus.TextFormatter{DisableColors: true, TimestampFormat: time.RFC3339})
	default:
		return fmt.Errorf("--log-format: %q is neither text nor json", format)
	}
	if debug {
		logrus.SetLevel(logrus.DebugLevel)
	}
	if name == "" {
		return nil
	}
	file, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return fmt.Errorf("--log: %w", err)
	}
	logrus.SetOutput(file)
	c.hasLog = true
	return nil
}

func (c *call) configure(root, engine, rootless string) (err error) {
	switch engine {
	case "auto":
	case string(oci.Fast), string(oci.Libcontainer):
		c.runtime.Engine = oci.Engine(engine)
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

func (c *call) lacksCgroupRights() bool {
	switch {
	case os.Geteuid() != 0:
		return true
	case !userns.RunningInUserNS():
		return false
	case c.runtime.SystemdCgroup:
		owner, err := systemd.DetectUID()
		return err == nil && owner != 0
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
