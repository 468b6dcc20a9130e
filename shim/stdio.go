package shim

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/logs"
	"podinit/oci/managed"
)

const (
	// closeTimeout bounds the wait for output that a leftover process holds open, or that nobody reads.
	closeTimeout = 2 * time.Second
	// flushTimeout bounds how long a restart waits for the last run's output.
	flushTimeout = 100 * time.Millisecond
	// maxChores bounds the lines of podinit's own that wait for a stalled reader.
	maxChores = 64
	// tailBytes is the kubelet's limit on the output that stands in for a termination message.
	tailBytes = 2048
)

// stdioPaths say where containerd wants a process's streams. An empty path is none.
type stdioPaths struct {
	stdin, stdout, stderr string
	terminal              bool
}

// A stdio connects the processes of a task or an exec to containerd. All of a task's runs share its
// pipes, so the log is continuous. With a terminal, each run has a new one.
type stdio struct {
	paths stdioPaths
	// lingers has the output stay open until it has been read. An exec's client would not come back for it.
	lingers bool
	// copying counts the sources that have not come to their end, and closed is closed with the stdio.
	copying, delivering sync.WaitGroup
	closed              chan struct{}

	mu sync.Mutex
	// child are the ends that a process gets, and sinks where its stdout and stderr go.
	child   [3]*os.File
	sinks   [2]*sink
	sources []source
	// inputKeeper keeps the input open between clients, until CloseIO.
	input, inputKeeper, inputPipe *os.File
	inputClosed                   bool
	terminal                      *os.File
	size                          *unix.Winsize
	// chores is made by the first of them.
	chores chan func()
	tail   []byte
	// over is set once no more processes will be started.
	over bool
}

// A source is a pipe or a terminal that is being copied.
type source struct {
	from *os.File
	to   *sink
}

// open opens containerd's side, and makes the pipes. The names are for a logging program.
func (s *stdio) open(namespace, id string) error {
	sinks, err := openSinks(s.paths, namespace, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sinks, s.closed = sinks, make(chan struct{})
	if err == nil && s.paths.stdin != "" {
		err = s.openInput()
	}
	if err != nil || s.paths.terminal {
		return err
	}
	for i, to := range sinks {
		if to == nil {
			continue
		}
		from, write, err := logs.Pipe()
		if err != nil {
			return err
		}
		s.child[1+i] = write
		s.beginCopy(source{os.NewFile(uintptr(from), "output"), to})
	}
	for i := range s.child {
		if s.child[i] == nil {
			if s.child[i], err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *stdio) openInput() (err error) {
	if s.input, err = os.OpenFile(s.paths.stdin, os.O_RDONLY|unix.O_NONBLOCK, 0); err != nil {
		return err
	}
	if s.inputKeeper, err = os.OpenFile(s.paths.stdin, os.O_WRONLY|unix.O_NONBLOCK, 0); err != nil {
		return err
	}
	if s.inputClosed {
		_ = s.inputKeeper.Close()
	}
	if s.paths.terminal {
		return nil
	}
	if s.child[0], s.inputPipe, err = logs.InputPipe(); err != nil {
		return err
	}
	go func(to, from *os.File) {
		copyInput(to, from)
		_ = to.Close()
	}(s.inputPipe, s.input)
	return nil
}

// copyInput hides the files' types, with which io.Copy would take a larger buffer.
func copyInput(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 8<<10))
}

// closeInput lets the input end once the client has closed it.
func (s *stdio) closeInput() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputClosed = true
	_ = s.inputKeeper.Close()
}

// streams returns what the next process gets.
func (s *stdio) streams() managed.Streams {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.child {
		// The last process may have left it non-blocking.
		if file != nil {
			_ = unix.SetNonblock(int(file.Fd()), false)
		}
	}
	return managed.Streams{Stdio: s.child, Terminal: s.adoptTerminal}
}

// adoptTerminal takes the master of a new run's terminal.
func (s *stdio) adoptTerminal(master *os.File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.terminal == nil && s.input != nil {
		go copyInput(terminalWriter{s}, s.input)
	}
	s.terminal = master
	s.beginCopy(source{master, s.sinks[0]})
	return s.applySize()
}

// A terminalWriter types on the current terminal. What is typed between two runs is lost.
type terminalWriter struct{ *stdio }

func (w terminalWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	terminal := w.terminal
	w.mu.Unlock()
	_, _ = terminal.Write(data)
	return len(data), nil
}

func (s *stdio) resize(rows, columns uint16) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size = &unix.Winsize{Row: rows, Col: columns}
	return s.applySize()
}

func (s *stdio) applySize() (err error) {
	if s.terminal == nil || s.size == nil {
		return nil
	}
	// A terminal that has been closed needs no size.
	control(s.terminal, func(fd int) { err = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, s.size) })
	return err
}

// control calls work with a file's descriptor, unless the file has been closed.
func control(file *os.File, work func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { work(int(fd)) })
	}
}

// beginCopy copies a source until its end. The lock must be held.
func (s *stdio) beginCopy(src source) {
	if s.paths.terminal {
		s.sources = nil
	}
	s.sources = append(s.sources, src)
	s.copying.Go(func() {
		defer func() { _ = src.from.Close() }()
		if raw, err := src.from.SyscallConn(); err == nil {
			_ = raw.Read(func(fd uintptr) (done bool) { return s.copyAvailable(int(fd), src.to) })
		}
	})
}

// buffers are shared, so that an idle stream has none.
var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyAvailable reads a source dry, and reports whether it has ended.
func (s *stdio) copyAvailable(fd int, to *sink) (ended bool) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for {
		data, err := to.copyOnce(fd, buffer[:], s.remember)
		if len(data) == 0 && !errors.Is(err, unix.EINTR) {
			return !errors.Is(err, unix.EAGAIN)
		}
	}
}

// remember keeps the end of the output, if keepTail has been called.
func (s *stdio) remember(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tail == nil {
		return
	}
	data = data[max(0, len(data)-tailBytes):]
	if excess := len(s.tail) + len(data) - tailBytes; excess > 0 {
		s.tail = s.tail[:copy(s.tail, s.tail[excess:])]
	}
	s.tail = append(s.tail, data...)
}

func (s *stdio) keepTail() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = make([]byte, 0, tailBytes)
}

// takeTail returns the end of what has been written since the last call. It waits only a moment for a stalled reader.
func (s *stdio) takeTail() string {
	flushed := make(chan struct{})
	if s.later(func() { s.flush(); close(flushed) }) {
		select {
		case <-flushed:
		case <-time.After(flushTimeout):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tail := string(s.tail)
	s.tail = s.tail[:0]
	return tail
}

// flush copies what is in the sources now.
func (s *stdio) flush() {
	s.mu.Lock()
	sources := s.sources
	s.mu.Unlock()
	for _, src := range sources {
		control(src.from, func(fd int) { s.copyAvailable(fd, src.to) })
	}
}

// say puts a line of podinit's own in the log. It never blocks.
func (s *stdio) say(text string) {
	to, line := s.sinks[1], "podinit: "+text+"\n"
	if s.paths.terminal {
		to, line = s.sinks[0], "podinit: "+text+"\r\n"
	}
	s.later(func() { to.writeLine(line) })
}

// later queues work that may block, and reports whether there was room.
func (s *stdio) later(chore func()) (queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return false
	}
	if s.chores == nil {
		s.chores = make(chan func(), maxChores)
		s.copying.Go(func() {
			for chore := range s.chores {
				chore()
			}
		})
	}
	select {
	case s.chores <- chore:
		return true
	default:
		return false
	}
}

// endOutput says that no more processes will be started. containerd sees the end of the output once all is copied.
func (s *stdio) endOutput() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return
	}
	s.over = true
	for _, file := range s.child {
		_ = file.Close()
	}
	if s.chores != nil {
		close(s.chores)
	}
	sinks, closed := s.sinks, s.closed
	s.delivering.Go(func() {
		s.copying.Wait()
		for _, to := range sinks {
			if s.lingers {
				to.awaitRead(closed)
			}
			to.close()
		}
	})
}

// close gives the output a moment to arrive, and then closes all. It can be repeated.
func (s *stdio) close() {
	s.endOutput()
	delivered := make(chan struct{})
	go func() {
		s.delivering.Wait()
		close(delivered)
	}()
	select {
	case <-delivered:
	case <-time.After(closeTimeout):
	}
	s.mu.Lock()
	sinks, sources := s.sinks, s.sources
	inputs := []*os.File{s.input, s.inputKeeper, s.inputPipe}
	if s.closed != nil {
		close(s.closed)
		s.closed = nil
	}
	s.mu.Unlock()
	// The sinks come first, since a source cannot be closed while its copy waits for one.
	for _, to := range sinks {
		to.close()
	}
	for _, src := range sources {
		_ = src.from.Close()
	}
	for _, file := range inputs {
		_ = file.Close()
	}
}
