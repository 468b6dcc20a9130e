// Package commands is podinit's command line: it picks the process's role, turns flags into requests, and prints.
package commands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0"
	"podinit/stage1"
)

// PID 1 and libcontainer both need the main thread, and only a lock taken in
// init is sure to hold that one.
func init() { runtime.LockOSThread() }

// Main plays the role that the process was started for, and returns its exit code.
func Main(program Program) int {
	version, commit = program.Version, program.Commit
	runcLibrary = program.Runc
	if stage1.IsPodInit() {
		return stage1.RunPodInit(program.PodExtras)
	}
	runtime.UnlockOSThread()
	// These are told by the environment, the name or the pid that podinit was started with.
	for _, role := range []func() (code int, taken bool){stage0.AsNetworkHelper, asRuntime, asTini, asMachineInit} {
		if code, taken := role(); taken {
			return code
		}
	}
	return runCommandLine(os.Args, os.Stdin, os.Stdout, os.Stderr)
}

// An exitCode ends podinit with that code and no further message.
type exitCode int

func (c exitCode) Error() string { return "exit " + strconv.Itoa(int(c)) }

func runCommandLine(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	app := newApp(commandsFor(args))
	app.Reader, app.Writer, app.ErrWriter = stdin, stdout, stderr
	err := app.Run(flagsFirst(app, args))
	var code exitCode
	var problems manifest.Problems
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case errors.As(err, &problems):
		_, _ = fmt.Fprintln(app.ErrWriter, problems)
	default:
		_, _ = fmt.Fprintln(app.ErrWriter, "podinit:", err)
	}
	return policy.CodeInternal
}

func newApp(commands []*cli.Command) *cli.App {
	app := &cli.App{
		Name:  "podinit",
		Usage: "run a pod without a cluster, supervise its apps, and say why they died",
		Description: `Examples:
  podinit run pod.json          run a pod until it ends; Ctrl-C stops it
  podinit run -d pod.json       run it in the background
  podinit status                see its apps; also logs, why, exec, stop
  podinit validate pod.yaml     list every error, start nothing
  podinit run --help            the flags of one command`,
		Commands:                  commands,
		Flags:                     []cli.Flag{rootFlag()},
		Version:                   currentVersion().Version,
		DisableSliceFlagSeparator: true,
		Action:                    unknownCommand,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	for _, command := range app.Commands {
		// Without this a manifest named "help" or "h" could not be given.
		command.HideHelpCommand = true
		command.OnUsageError = usageError
	}
	return app
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowAppHelp(c)
	}
	name := c.Args().First()
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		return fmt.Errorf("%q is not a command; did you mean `podinit run %s`?", name, name)
	}
	// These are docker's and kubectl's.
	meant := map[string]string{
		"kill": "signal", "inspect": "status -o json", "describe": "status", "get": "ps", "ls": "ps", "list": "ps", "top": "status",
		"delete": "rm", "prune": "gc", "images": "image ls", "pull": "image pull", "create": "apply", "attach": "logs -f",
		"rmi": "image rm", "load": "image import",
	}[name]
	for _, command := range c.App.VisibleCommands() {
		if meant == "" &&
			smetrics.WagnerFischer(fmt.Sprintf("%.32s", name), command.Name, 1, 1, 1) <= len(command.Name)/3 {
			meant = command.Name
		}
	}
	if meant != "" {
		return fmt.Errorf("%q is not a command; did you mean `podinit %s`?", name, meant)
	}
	return fmt.Errorf("%q is not a command; `podinit --help` lists them", name)
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
}
