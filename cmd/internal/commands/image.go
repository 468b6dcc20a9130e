package commands

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/controller"
	"podinit/image"
	"podinit/image/fetch"
)

func imageCommand() *cli.Command {
	command := &cli.Command{
		Name:  "image",
		Usage: "pull, import, list and remove images",
		Description: `podinit run pulls what a pod needs by itself; these commands manage the store.

Examples:
  podinit image pull redis:7
  docker save myapp:1 | podinit image import -
  podinit image ls
  podinit image prune --all`,
		Subcommands: []*cli.Command{
			imagePullCommand(),
			imageImportCommand(),
			imageListCommand(),
			imageRemoveCommand(),
			imagePruneCommand(),
		},
		// flagsFirst puts every flag ahead of the verb, so they are parsed here.
		Flags: []cli.Flag{
			outputFlag(), rootFlag(), configFlag(),
			&cli.StringFlag{Name: "name", Hidden: true},
			&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Hidden: true},
			&cli.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Hidden: true},
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("%q is not an image command; use pull, import, ls, rm or prune", c.Args().First())
			}
			return cli.ShowSubcommandHelp(c)
		},
	}
	for _, verb := range command.Subcommands {
		verb.Flags = append(verb.Flags, outputFlag(), rootFlag(), configFlag())
		verb.HideHelpCommand, verb.OnUsageError, verb.Before = true, usageError, prepareImageVerb
	}
	return command
}

// inheritFlags hands a verb the flags that its parent parsed.
func inheritFlags(c *cli.Context) error {
	parent := c.Lineage()[1]
	for _, flag := range parent.Command.Flags {
		name := flag.Names()[0]
		if !parent.IsSet(name) {
			continue
		}
		if !slices.ContainsFunc(c.Command.Flags, func(own cli.Flag) bool { return own.Names()[0] == name }) {
			return usageError(c, fmt.Errorf("flag provided but not defined: -%s", name), true)
		}
		if err := c.Set(name, parent.String(name)); err != nil {
			return err
		}
	}
	return nil
}

// prepareImageVerb comes before stdin is read, as it may execute podinit again.
func prepareImageVerb(c *cli.Context) error {
	if err := inheritFlags(c); err != nil {
		return err
	}
	return becomeOwner(c)
}

func quietFlag(usage string) cli.Flag {
	return &cli.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Usage: usage, DisableDefaultText: true}
}

// An imageVerb returns what it did, even with an error.
type imageVerb[T imageReport] func(*cli.Context, *imageSession) (T, error)

type imageReport interface {
	text(quiet bool) string
}

// imageAction runs a verb that wants operands, or none if that is empty.
func imageAction[T imageReport](operands string, verb imageVerb[T]) cli.ActionFunc {
	return func(c *cli.Context) error {
		asJSON, err := wantsJSON(c)
		switch {
		case err != nil:
			return err
		case operands != "" && c.NArg() == 0:
			return usageError(c, fmt.Errorf("image %s needs %s", c.Command.Name, operands), true)
		case operands == "" && c.NArg() > 0:
			return usageError(c, fmt.Errorf("image %s takes no operands", c.Command.Name), true)
		}
		session, err := openImages(c, stateRoot(c))
		if err != nil {
			return err
		}
		report, err := verb(c, session)
		var printErr error
		if asJSON {
			printErr = writeIndented(c.App.Writer, report)
		} else {
			_, printErr = fmt.Fprint(c.App.Writer, report.text(c.Bool("quiet")))
		}
		return errors.Join(err, printErr)
	}
}

type imageSession struct{ store *image.Store }

func imageOptions(c *cli.Context, root string) (image.Options, error) {
	if root == "" {
		return image.Options{}, errors.New("--root: is empty; name a directory")
	}
	config, err := loadConfig(c)
	if err != nil {
		return image.Options{}, err
	}
	config.Images.Warn = func(err error) { fetchSession(c).Warn(err.Error()) }
	config.Images.Workloads = func() (map[string]string, error) { return controller.HeldImages(root) }
	return config.Images, nil
}

func openImages(c *cli.Context, root string) (*imageSession, error) {
	options, err := imageOptions(c, root)
	if err != nil {
		return nil, err
	}
	store, err := image.Open(root, options)
	return &imageSession{store}, err
}

func fetchSession(c *cli.Context) fetch.Session {
	out := c.App.ErrWriter
	s := fetch.Session{
		Note: func(string) {},
		Warn: func(message string) { _, _ = fmt.Fprintln(out, "podinit: warning:", message) },
	}
	if !c.Bool("quiet") {
		s.Terminal = fetch.TerminalOf(out)
		s.Note = func(message string) { _, _ = fmt.Fprintln(out, "podinit:", message) }
	}
	return s
}

// interruption gives a fetch that a signal ended the signal's exit code.
func interruption(c *cli.Context, err error) error {
	if stopped, is := errors.AsType[*image.InterruptedError](err); is {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "podinit: interrupted")
		return exitCode(128 + stopped.Signal)
	}
	return err
}

// windowOf is nil for anything but a terminal.
func windowOf(file *os.File) (size *unix.Winsize) {
	// Fd would change a shared file's blocking mode.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if window, err := unix.IoctlGetWinsize(int(fd), unix.TIOCGWINSZ); err == nil {
				size = window
			}
		})
	}
	return size
}
