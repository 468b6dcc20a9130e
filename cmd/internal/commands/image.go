package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"podinit/controller"
	"podinit/image"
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

// An imageSession is the store, with the screen that its news goes to.
type imageSession struct {
	store  *image.Store
	screen *progressScreen
}

func openImages(c *cli.Context, root string) (*imageSession, error) {
	if root == "" {
		return nil, errors.New("--root: is empty; name a directory")
	}
	config, err := loadConfig(c)
	if err != nil {
		return nil, err
	}
	screen := newProgressScreen(c.App.ErrWriter, c.Bool("quiet"))
	config.Images.Progress, config.Images.Warn = screen.update, screen.warn
	config.Images.Workloads = func() (map[string]string, error) { return controller.HeldImages(root) }
	store, err := image.Open(root, config.Images)
	return &imageSession{store, screen}, err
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

// interruptibly gives work the chance to clear up after a signal, which then
// decides the exit code. A second one kills at once.
func (s *imageSession) interruptibly(work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals, watched := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	var code exitCode
	go func() {
		defer close(watched)
		if number, caught := (<-signals).(syscall.Signal); caught {
			signal.Stop(signals)
			code = exitCode(128 + number)
			cancel(code)
		}
	}()
	err := work(ctx)
	s.screen.clear()
	signal.Stop(signals)
	close(signals)
	<-watched
	cancel(nil)
	if code != 0 {
		s.screen.say("podinit: interrupted")
		return code
	}
	return err
}
