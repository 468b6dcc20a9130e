package fullcommands

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"

	"podinit/cmd/internal/commands"
	"podinit/internal/filetree"
	"podinit/stage0/pods"
)

// This file is `podinit --host cp`. The host reads or writes its own files, and the machine's `cp` relays their frames.

// treeVariable has a `cp` take the frames of a tree on stdin or stdout in place of the host's path. Its value is a
// slash, and then the name of the copy.
const treeVariable = "_PODINIT_TREE"

// copyForHost is the machine's side.
func copyForHost(s *commands.Session, r *commands.CopyRequest) error {
	if !r.ToApp {
		out := bufio.NewWriter(s.Stdout)
		sender := filetree.NewSender(out)
		sender.End(r.Pod.ReadFiles(r.App, r.AppPath, sender))
		return out.Flush()
	}
	to := pods.Destination{App: r.App, Path: r.AppPath, Name: os.Getenv(treeVariable)[1:], KeepOwners: r.KeepOwners}
	send := func(sink filetree.Sink) error { return filetree.Receive(bufio.NewReader(s.Stdin), sink) }
	return plainError(r.Pod.WriteFiles(to, send, transferWarning(s)))
}

func transferWarning(s *commands.Session) func(message string) { return (&transfer{s: s}).warn }

// relayCopy runs the machine's `cp`, which prints its own errors.
func (m machine) relayCopy(name string, stdin io.Reader, stdout io.Writer) error {
	client, err := m.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	request := m.request("output")
	request.Env = []string{treeVariable + "=/" + name}
	return exitOf(client.Run(request, stdin, stdout, m.s.Stderr))
}

// ReadFiles takes the app and the path from the command line.
func (m machine) ReadFiles(_, _ string, sink filetree.Sink) error {
	from, to := io.Pipe()
	relayed := make(chan error, 1)
	go func() {
		relayed <- m.relayCopy("", nil, to)
		_ = to.Close()
	}()
	err := filetree.Receive(from, sink)
	_ = from.Close()
	if relayErr := <-relayed; errors.Is(err, filetree.ErrCutOff) {
		return cmp.Or(relayErr, err)
	}
	return err
}

// WriteFiles takes all but the name from the command line. The machine prints its own warnings.
func (m machine) WriteFiles(dest pods.Destination, send func(filetree.Sink) error, _ func(string)) error {
	from, to := io.Pipe()
	go func() {
		out := bufio.NewWriterSize(to, 64<<10)
		sender := filetree.NewSender(out)
		sender.End(send(sender))
		_ = to.CloseWithError(out.Flush())
	}()
	defer func() { _ = from.Close() }()
	return m.relayCopy(dest.Name, from, io.Discard)
}
