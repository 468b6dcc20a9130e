package steward

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/console"
	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/policy"
	"podinit/vm/delivery"
	"podinit/vm/remote"
)

// StopCommand is the one word of the request that ends the machine.
const StopCommand = "__stop"

// handle carries out a call from the host.
func (s *steward) handle(ctx context.Context, call *remote.Call) (code int) {
	var words []string
	for _, word := range call.Words {
		words = append(words, string(word))
	}
	var err error
	switch {
	case slices.Equal(words, []string{StopCommand}):
		if err = unix.Kill(1, unix.SIGTERM); err == nil {
			<-s.stopped
		}
	case slices.Equal(words, []string{delivery.ApplyCommand}):
		err = s.receive(ctx, call)
		s.flush()
	default:
		err = s.relay(ctx, call, words)
		// What a command has been told to be done must outlast a power cut.
		changing := strings.Fields("start stop rm gc scale rollout down cp volume")
		if len(words) > 0 && slices.Contains(changing, words[0]) {
			s.flush()
		}
	}
	exit, hasExited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return 0
	case hasExited && exit.ExitCode() >= 0:
		return exit.ExitCode()
	default:
		report.New(call.Stderr, report.Options{}).Error(err)
		return policy.CodeInternal
	}
}

// commandFor returns a podinit that writes to the host, and gets SIGHUP if that hangs up.
func (s *steward) commandFor(ctx context.Context, call *remote.Call, words ...string) *exec.Cmd {
	cmd := s.command(ctx, words...)
	cmd.Stdout, cmd.Stderr = call.Stdout, call.Stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "NO_COLOR=") || strings.HasPrefix(pair, "TERM=")
	})
	cmd.Env = append(cmd.Env, call.Env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(unix.SIGHUP) }
	return cmd
}

// relay runs a command with the call's streams.
func (s *steward) relay(ctx context.Context, call *remote.Call, words []string) error {
	cmd := s.commandFor(ctx, call, words...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		// If the host has gone, the command must not take what it has read for the whole.
		if _, err := io.Copy(stdin, call.Stdin); err == nil {
			_ = stdin.Close()
		}
	}()
	if call.Terminal == nil {
		return cmd.Run()
	}
	return runOnTerminal(cmd, call)
}

// runOnTerminal gives the command a terminal as its stdout. That changes no byte, since the host's own terminal does.
func runOnTerminal(cmd *exec.Cmd, call *remote.Call) error {
	master, name, err := console.NewPty()
	if err != nil {
		return err
	}
	defer func() { _ = master.Close() }()
	terminal, err := os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	resize := func(size remote.Size) { _ = master.Resize(console.WinSize{Height: size.Rows, Width: size.Columns}) }
	resize(*call.Terminal)
	cmd.Stdout, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: unix.Stdout}
	err = console.ClearONLCR(terminal.Fd())
	if err == nil {
		err = cmd.Start()
	}
	if err := errors.Join(err, terminal.Close()); err != nil {
		return err
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		// A terminal that has been closed ends with an error. If the host has gone, the command must not block.
		_, _ = io.Copy(call.Stdout, master)
		_, _ = io.Copy(io.Discard, master)
	}()
	for {
		select {
		case size := <-call.Resized:
			resize(size)
		case <-copied:
			return cmd.Wait()
		}
	}
}
