package commands

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/internal/api"
	"podinit/manifest"
	"podinit/stage0/pods"
)

func execCommand() *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command inside an app, under its confinement",
		ArgsUsage: "[TARGET] -- COMMAND [ARG...]",
		Description: `The target is POD/APP, or a pod with one main app. The exit code is the command's.

Examples:
  podinit exec shop/db -- redis-cli ping
  podinit exec -it shop/web -- sh`,
		UseShortOptionHandling: true,
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name:               "interactive",
				Aliases:            []string{"i"},
				Usage:              "pass stdin on",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{
				Name:               "tty",
				Aliases:            []string{"t"},
				Usage:              "give the command a terminal",
				DisableDefaultText: true,
			},
			&cli.StringSliceFlag{Name: "env", Aliases: []string{"e"}, Usage: "set `KEY=VALUE`", KeepSpace: true},
			&cli.StringFlag{
				Name:        "workdir",
				Aliases:     []string{"w"},
				Usage:       "run it in `DIR`, an absolute path in the app",
				DefaultText: "the app's",
			},
			containerFlag(),
			rootFlag(),
		},
		Action: execute,
	}
}

// execOperands splits at "--". Without one, the first word is the target.
func execOperands(words []string) (target string, command []string) {
	switch {
	case len(words) > 0 && words[0] == "--":
		return "", words[1:]
	case len(words) > 1 && words[1] == "--":
		return words[0], words[2:]
	case len(words) > 0:
		return words[0], words[1:]
	default:
		return "", nil
	}
}

func execute(c *cli.Context) error {
	word, command := execOperands(c.Args().Slice())
	if c.NArg() > 0 && c.Args().First() == "" {
		return errEmptyTarget
	}
	if len(command) == 0 {
		return errors.New("exec needs a command, as in `podinit exec POD/APP -- sh`")
	}
	request := api.ExecRequest{
		Command:  command,
		Env:      c.StringSlice("env"),
		Dir:      c.String("workdir"),
		Stdin:    c.Bool("interactive"),
		Terminal: c.Bool("tty"),
	}
	for _, pair := range request.Env {
		if strings.IndexByte(pair, '=') < 1 {
			return fmt.Errorf("--env: %q is not KEY=VALUE", pair)
		}
	}
	if request.Terminal {
		request.Rows, request.Columns = windowSize()
		if term := os.Getenv(
			"TERM",
		); term != "" &&
			!slices.ContainsFunc(request.Env, func(pair string) bool { return strings.HasPrefix(pair, "TERM=") }) {
			request.Env = append(request.Env, "TERM="+term)
		}
	}
	from, to, err := openSession(c, word, request)
	if err != nil {
		return err
	}
	defer func() { _ = to.Close() }()
	frames := &api.Frames{W: to}
	if request.Terminal {
		defer shareTerminal(frames, request.Stdin, to)()
	}
	if request.Stdin {
		go func() {
			frames.Pump(api.FrameStdin, c.App.Reader)
			_ = frames.Send(api.FrameStdin, nil)
		}()
	}
	return relayOutput(c, from)
}

// openSession first takes word for POD/APP, which spares it the pod's status. A
// refusal starts nothing, and the long way then finds the app or says what is wrong.
func openSession(c *cli.Context, word string, request api.ExecRequest) (from io.Reader, to net.Conn, err error) {
	if name, app, _ := strings.Cut(word, "/"); manifest.IsName(name) && manifest.IsName(app) && !c.IsSet("container") {
		if pod := pods.Find(stateRoot(c), name); pod.Live && controller.Find(stateRoot(c), name) == nil {
			// The shortest question comes first, since a stopped PID 1 would run the command whenever it woke.
			if _, err = pod.Why(); err == nil {
				from, to, err = pod.Exec(app, request)
			}
			if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				return from, to, err
			}
		}
	}
	t, err := findTarget(c, word)
	if err != nil {
		return nil, nil, err
	}
	apps := t.status.Status.Apps(t.member)
	if len(apps) > 1 {
		apps = slices.DeleteFunc(apps, func(a api.App) bool { return a.Role != "main" })
	}
	if len(apps) != 1 {
		return nil, nil, fmt.Errorf("name an app of %s: %s", t, some(t.apps()))
	}
	return t.pod.Exec(apps[0].Name, request)
}

func relayOutput(c *cli.Context, from io.Reader) error {
	for {
		switch kind, data, err := api.ReadFrame(from); {
		case err != nil:
			return errors.New("the command was cut off before it ended")
		case kind == api.FrameStdout:
			if _, err := c.App.Writer.Write(data); err != nil {
				return fmt.Errorf("the command's output is lost: %w", err)
			}
		case kind == api.FrameStderr:
			if _, err := c.App.ErrWriter.Write(data); err != nil {
				return err
			}
		case kind == api.FrameExit && len(data) > 0:
			if len(data) > 1 {
				_, _ = fmt.Fprintln(c.App.ErrWriter, "podinit:", view.Printable(string(data[1:])))
			}
			return exitCode(data[0])
		}
	}
}

func windowSize() (rows, columns uint16) {
	for _, fd := range []int{unix.Stdin, unix.Stdout} {
		if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			return size.Row, size.Col
		}
	}
	return 24, 80
}

// shareTerminal passes on resizes, and with raw every key. A signal that would
// end podinit hangs up instead, so that the terminal is restored.
func shareTerminal(frames *api.Frames, raw bool, session io.Closer) (restore func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, unix.SIGWINCH, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		for received := range signals {
			if received != unix.SIGWINCH {
				_ = session.Close()
			}
			rows, columns := windowSize()
			_ = frames.Send(
				api.FrameResize,
				binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, rows), columns),
			)
		}
	}()
	if !raw {
		return func() {}
	}
	return rawTerminal()
}
