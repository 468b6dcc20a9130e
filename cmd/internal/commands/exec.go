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

	"golang.org/x/sys/unix"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/api"
	"podinit/internal/printable"
	"podinit/internal/report"
	"podinit/internal/winsize"
	"podinit/manifest"
	"podinit/stage0/pods"
)

func (s *Session) execCommand() cmdline.Command {
	return cmdline.Command{
		Name:    "exec",
		Summary: "run a command inside an app, under its confinement",
		Operands: cmdline.Operands{
			Usage: "[TARGET] -- COMMAND [ARG...]",
			Names: cmdline.Targets,
			Tail:  cmdline.TailAfterOperand,
		},
		Description: `The target is POD/APP, or a pod with one main app. A workload stands for one of its
pods, and a ready one if it has any. The exit code is the command's.

Examples:
  podinit exec shop/db -- redis-cli ping
  podinit exec -it -u root shop/web -- sh`,
		Define: s.defineExec,
	}
}

func (s *Session) defineExec(f *cmdline.Flags) cmdline.Action {
	var r api.ExecRequest
	var how lookup
	f.Bool(&r.Stdin, "interactive i", "pass stdin on")
	f.Bool(&r.Terminal, "tty t", "give the command a terminal")
	f.Repeated("env e", "set `KEY=VALUE`", func(pair string) error {
		r.Env = append(r.Env, pair)
		_, _, err := parseVariable(pair)
		return err
	})
	f.String(&r.Dir, "workdir w", "run it in `DIR`, an absolute path in the app").Default = "the app's"
	f.Func("user u", "run it as `USER[:GROUP]`, each a name in the app or a number", func(text string) error {
		r.User = text
		return checkUser(text)
	}).Default = "the app's"
	how.declareContainer(f)
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		if slices.Contains(call.Operands, "") {
			return errEmptyTarget
		}
		r.Command = call.Tail
		if len(r.Command) == 0 {
			return errors.New("exec needs a command, as in `podinit exec POD/APP -- sh`")
		}
		return s.exec(call.Operand(0), how, r)
	}
}

// exec runs a command in the app that word names, and relays its stdio. Its error is the command's ExitCode.
func (s *Session) exec(word string, how lookup, r api.ExecRequest) error {
	if r.Terminal {
		size := winsize.Own()
		r.Rows, r.Columns = size.Row, size.Col
		setsTerm := slices.ContainsFunc(r.Env, func(pair string) bool { return strings.HasPrefix(pair, "TERM=") })
		if term := os.Getenv("TERM"); term != "" && !setsTerm {
			r.Env = append(r.Env, "TERM="+term)
		}
	}
	from, to, err := s.openExec(word, how, r)
	if err != nil {
		return err
	}
	defer func() { _ = to.Close() }()
	frames := &api.Frames{W: to}
	if r.Terminal {
		go forwardResizes(notifyTerminalSignals(), frames, to)
	}
	if r.Terminal && r.Stdin {
		defer RawTerminal()()
	}
	if r.Stdin {
		go func() {
			frames.Pump(api.FrameStdin, s.Stdin)
			_ = frames.Send(api.FrameStdin, nil)
		}()
	}
	return s.relayOutput(from)
}

// openExec starts the command. It first takes word for POD/APP, which spares it the pod's status.
// A refusal starts nothing, and the long way then finds the app or says what is wrong.
func (s *Session) openExec(word string, how lookup, r api.ExecRequest) (from io.Reader, to net.Conn, err error) {
	name, app, _ := strings.Cut(word, "/")
	isPlain := how.app == "" && r.User == ""
	if manifest.IsName(app) && isPlain && len(s.Root().WorkloadKeys(s.ParseName(name).Name)) == 0 {
		if named := s.podsNamed(name); len(named) == 1 && named[0].Live {
			from, to, err = named[0].Exec(app, r)
			if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				return from, to, err
			}
		}
	}
	pod, app, err := s.findApp(word, how)
	if err != nil {
		return nil, nil, err
	}
	if r.User != "" {
		// An earlier release's PID 1 would pass over the user, and run the command as the app's.
		if _, err := pod.Inspect(); errors.Is(err, pods.ErrOldInit) {
			return nil, nil, fmt.Errorf("--user: %w", err)
		}
	}
	return pod.Exec(app, r)
}

func (s *Session) relayOutput(from io.Reader) error {
	for {
		switch kind, data, err := api.ReadFrame(from); {
		case err != nil:
			return errors.New("the command was cut off before it ended")
		case kind == api.FrameStdout:
			if _, err := s.Stdout.Write(data); err != nil {
				return fmt.Errorf("the command's output is lost: %w", err)
			}
		case kind == api.FrameStderr:
			if _, err := s.Stderr.Write(data); err != nil {
				return err
			}
		case kind == api.FrameExit && len(data) > 0:
			if len(data) > 1 {
				s.Report.Log(report.Error, printable.Field(string(data[1:])))
			}
			return ExitCode(data[0])
		}
	}
}

// notifyTerminalSignals catches a resize, and the signals that would end podinit and leave the terminal raw.
func notifyTerminalSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, unix.SIGWINCH, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	return signals
}

// forwardResizes tells the command of each new size of the window, and hangs up on any other signal.
func forwardResizes(signals <-chan os.Signal, frames *api.Frames, connection io.Closer) {
	for received := range signals {
		if received != unix.SIGWINCH {
			_ = connection.Close()
			continue
		}
		size := winsize.Own()
		rows := binary.BigEndian.AppendUint16(nil, size.Row)
		_ = frames.Send(api.FrameResize, binary.BigEndian.AppendUint16(rows, size.Col))
	}
}
