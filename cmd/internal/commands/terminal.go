package commands

import (
	"io"
	"os"

	"github.com/containerd/console"
	"golang.org/x/sys/unix"

	"podinit/internal/winsize"
)

// RawTerminal passes every key on, if stdin is a terminal, and leaves the handling of output to
// the pty at the other end.
func RawTerminal() (restore func()) {
	terminal, err := console.ConsoleFromFile(os.Stdin)
	if err != nil || terminal.SetRaw() != nil {
		return func() {}
	}
	if modes, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err == nil {
		modes.Oflag &^= unix.OPOST
		_ = unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, modes)
	}
	return func() { _ = terminal.Reset() }
}

// Terminal returns out if it is a terminal, and otherwise nil.
func Terminal(out io.Writer) *os.File {
	if file, isFile := out.(*os.File); isFile && winsize.Of(file) != nil {
		return file
	}
	return nil
}
