package verbs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/containerd/console"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/winsize"
	"podinit/oci/internal/lifecycle"
)

// A session is the caller's side of one new process: its descriptors and its
// pid, and unless it is detached its output, its signals and its exit code.
type session struct {
	detach                              *bool
	pidFile, consoleSocket, pidfdSocket *string
	preserved                           *uint
	listeners                           int

	pid     int
	signals chan os.Signal
	master  *os.File
	// theirs are the process's ends of its pipes.
	theirs  []*os.File
	copying sync.WaitGroup
	restore func() error
}

// newSession defines the flags that create, run and exec share.
func (c *call) newSession() *session {
	const preserveUsage = "pass on this `many` descriptors after stderr and any in LISTEN_FDS"
	return &session{
		pidFile:       c.text("pid-file", "", "write the process's pid to this `file`"),
		consoleSocket: c.text("console-socket", "", "send the terminal's master to this Unix `socket`"),
		pidfdSocket:   c.text("pidfd-socket", "", "send a pidfd of the process to this Unix `socket`"),
		preserved:     c.flags.Uint("preserve-fds", 0, preserveUsage),
	}
}

// anchorPaths makes the flags' paths absolute, before the working directory changes.
func (s *session) anchorPaths() (err error) {
	for _, name := range []*string{s.pidFile, s.consoleSocket, s.pidfdSocket} {
		if *name != "" && err == nil {
			*name, err = filepath.Abs(*name)
		}
	}
	return err
}

func (s *session) inheritListeners() (err error) {
	if count := os.Getenv("LISTEN_FDS"); count != "" && os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) {
		if s.listeners, err = strconv.Atoi(count); err != nil || s.listeners < 0 {
			return fmt.Errorf("LISTEN_FDS: %q is not a count", count)
		}
	}
	return nil
}

// open returns the process's descriptors. Unless the session is detached, it begins to catch signals and
// to relay stdin.
func (s *session) open(process *specs.Process) (streams lifecycle.Streams, err error) {
	switch hasSocket := *s.consoleSocket != ""; {
	case process.Terminal && *s.detach && !hasSocket:
		return streams, errors.New("a detached process with a terminal needs --console-socket")
	case hasSocket && (!process.Terminal || !*s.detach):
		return streams, errors.New("--console-socket is only for a detached process with a terminal")
	}
	streams = lifecycle.Streams{Stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, Listeners: s.listeners}
	for i := range uint(s.listeners) + *s.preserved {
		// All that this program opens for itself is closed on exec.
		fd := uintptr(3 + i)
		if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return streams, fmt.Errorf("--preserve-fds: descriptor %d was not passed in", fd)
		}
		unix.CloseOnExec(int(fd))
		streams.Extra = append(streams.Extra, os.NewFile(fd, "preserved"))
	}
	if *s.detach {
		streams.Terminal = s.sendTerminal
		return streams, nil
	}
	s.signals = make(chan os.Signal, 64)
	signal.Notify(s.signals)
	if process.Terminal {
		streams.Terminal = s.relayTerminal
		return streams, nil
	}
	return streams, s.relayPipes(&streams.Stdio)
}

func (s *session) sendTerminal(master *os.File) error {
	defer func() { _ = master.Close() }()
	fd := int(master.Fd())
	if err := errors.Join(unix.SetNonblock(fd, false), send(*s.consoleSocket, "/dev/ptmx", fd)); err != nil {
		return fmt.Errorf("--console-socket: %w", err)
	}
	return nil
}

// send passes a descriptor, with its name, to whoever listens at a path of any length.
func send(to, name string, fd int) error {
	target, err := unix.Open(to, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", to, err)
	}
	defer func() { _ = unix.Close(target) }()
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	if err := unix.Connect(socket, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(target)}); err != nil {
		return fmt.Errorf("%s: %w", to, err)
	}
	return unix.Sendmsg(socket, []byte(name), unix.UnixRights(fd), nil, 0)
}

// relayPipes keeps the caller's own descriptors, such as its terminal, from the process.
func (s *session) relayPipes(stdio *[3]*os.File) error {
	for i, callers := range stdio {
		from, to, err := os.Pipe()
		if err != nil {
			return err
		}
		if i == unix.Stdin {
			stdio[i] = from
			go relay(to, callers, to)
		} else {
			stdio[i] = to
			s.copying.Go(func() { relay(callers, from, from) })
		}
		s.theirs = append(s.theirs, stdio[i])
	}
	return nil
}

// relay closes the pipe's end when either side has gone, so that the process learns of it.
func relay(to io.Writer, from io.Reader, end io.Closer) {
	// Plain reads: splice would hold the pipe's lock while it waits for the caller.
	_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	_ = end.Close()
}

func (s *session) relayTerminal(master *os.File) error {
	s.master = master
	s.resize()
	if own, err := console.ConsoleFromFile(os.Stdin); err == nil && own.SetRaw() == nil {
		s.restore = own.Reset
	}
	go relay(master, os.Stdin, io.NopCloser(nil))
	s.copying.Go(func() { relay(os.Stdout, master, io.NopCloser(nil)) })
	return nil
}

func (s *session) resize() {
	winsize.Set(s.master, winsize.Of(os.Stdin, os.Stdout, os.Stderr))
}

// announce tells the caller of the new process.
func (s *session) announce(pid int) error {
	s.pid = pid
	if *s.pidfdSocket != "" {
		pidfd, err := unix.PidfdOpen(pid, 0)
		if err == nil {
			err = errors.Join(send(*s.pidfdSocket, "pidfd", pidfd), unix.Close(pidfd))
		}
		if err != nil {
			return fmt.Errorf("--pidfd-socket: %w", err)
		}
	}
	if *s.pidFile == "" {
		return nil
	}
	if err := atomicfile.Write(*s.pidFile, []byte(strconv.Itoa(pid)), 0o644, atomicfile.Unsynced); err != nil {
		return fmt.Errorf("--pid-file: %w", err)
	}
	return nil
}

// await passes signals on until the process ends. Only it reaps, so the pid stays that process's.
func (s *session) await() error {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(s.pid, &status, unix.WNOHANG, nil); {
		case err != nil:
			return fmt.Errorf("wait for the process: %w", err)
		case pid != 0 && status.Signaled():
			return exitCode(128 + status.Signal())
		case pid != 0:
			return exitCode(status.ExitStatus())
		}
		switch received := (<-s.signals).(unix.Signal); {
		// The Go runtime sends itself URG, and PIPE is of this program's own writes.
		case received == unix.SIGCHLD || received == unix.SIGURG || received == unix.SIGPIPE:
		case received == unix.SIGWINCH && s.master != nil:
			s.resize()
		default:
			_ = unix.Kill(s.pid, received)
		}
	}
}

// finish waits for the last of the output, which a signal can now cut short.
func (s *session) finish(outcome error) error {
	for _, end := range s.theirs {
		_ = end.Close()
	}
	copied := make(chan struct{})
	go func() {
		s.copying.Wait()
		close(copied)
	}()
	for {
		select {
		case <-copied:
			return outcome
		case received := <-s.signals:
			if received == unix.SIGINT || received == unix.SIGTERM || received == unix.SIGHUP {
				return outcome
			}
		}
	}
}

func (s *session) close() {
	if s.restore != nil {
		_ = s.restore()
	}
}
