package logs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// The kubelet's limits on a line, and on the output that stands in for a
// termination message.
const (
	maxLine   = api.MaxLogLine
	tailBytes = 2048
	tailLines = 80
)

// Output is one app's stdout and stderr. Its runs share the two pipes, so
// that with a stalled reader a crash loop fills them, and not memory.
type Output struct {
	streams [2]*stream
	// store gets every line too, with the number of its run.
	store *Sink
	run   atomic.Int64

	mu   sync.Mutex
	tail []byte
}

// A stream carries one of an app's two pipes to its sink and to the record.
type stream struct {
	output      *Output
	name        string
	sink        *Sink
	writeLine   lineWriter
	readFD      int
	read, write *os.File
	// line is the start of a line whose end has not come. The sink's lock guards it.
	line       []byte
	unfinished unfinished
	// header starts the stored form of each line of one read.
	header []byte
	// flooding: the last read was large. Small pieces must be copied, since tee
	// would give each one of the few slots in the reader's pipe.
	flooding bool
	// wide: its pipe has been made larger.
	wide bool
}

// NewOutput makes the pipes of the app with that index and name. The store
// becomes its alone.
func NewOutput(style Style, index int, app string, stdout, stderr, store *Sink) (*Output, error) {
	o := &Output{store: store}
	store.put = unpackingBlocks(store.put)
	for i, sink := range []*Sink{stdout, stderr} {
		readFD, write, err := Pipe()
		if err != nil {
			return nil, err
		}
		name := [...]string{"stdout", "stderr"}[i]
		o.streams[i] = &stream{
			output: o, name: name, sink: sink, writeLine: style.lineWriter(sink, index, app, name),
			readFD: readFD, read: os.NewFile(uintptr(readFD), name), write: write,
		}
	}
	for _, s := range o.streams {
		go s.pump()
	}
	return o, nil
}

// Pipe makes a pipe whose read end does not block, and whose write end any
// user can open again as /dev/stdout.
func Pipe() (readFD int, write *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, nil, fmt.Errorf("make a pipe: %w", err)
	}
	_ = unix.SetNonblock(ends[0], true)
	_ = unix.Fchmod(ends[1], 0o666)
	return ends[0], os.NewFile(uintptr(ends[1]), "pipe"), nil
}

// InputPipe makes a pipe whose write end does not block.
func InputPipe() (read, write *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, fmt.Errorf("make a pipe: %w", err)
	}
	_ = unix.SetNonblock(ends[1], true)
	_ = unix.Fchmod(ends[0], 0o666)
	return os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe"), nil
}

// Writers returns the ends that a new process of that run gets.
func (o *Output) Writers(run int) (stdout, stderr *os.File) {
	o.run.Store(int64(run))
	// The last process may have left them non-blocking.
	for _, s := range o.streams {
		_, _ = unix.FcntlInt(s.write.Fd(), unix.F_SETFL, 0)
	}
	return o.streams[0].write, o.streams[1].write
}

// pump takes from the pipe whenever it has something, for as long as PID 1 lives.
func (s *stream) pump() {
	conn, err := s.read.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(uintptr) (done bool) {
		for s.takeInTurn() {
		}
		return false
	})
}

// takeInTurn is take, once both the record and the sink have room.
func (s *stream) takeInTurn() (more bool) {
	store := s.output.store
	store.mu.Lock()
	store.awaitTurn()
	store.mu.Unlock()
	s.sink.mu.Lock()
	defer s.sink.mu.Unlock()
	s.sink.awaitTurn()
	return s.take()
}

// take moves one read's worth from the pipe to the sink, whose lock is held.
func (s *stream) take() (more bool) {
	sink, size, passed := s.sink, lineReadSize, 0
	if s.writeLine == nil {
		size = rawReadSize
	}
	if s.writeLine == nil && s.flooding {
		passed = s.tee()
	}
	size = cmp.Or(passed, size)
	sink.scratch = slices.Grow(sink.scratch, size)
	n, err := unix.Read(s.readFD, sink.scratch[:size])
	if n <= 0 {
		return errors.Is(err, unix.EINTR)
	}
	data := sink.scratch[:n]
	s.flooding = n >= os.Getpagesize()
	s.output.remember(data)
	if passed > 0 {
		sink.midLine = data[n-1] != '\n'
	} else if s.writeLine == nil {
		sink.queue = append(sink.queue, data...)
	}
	s.emitting(func() { s.split(data) })
	s.awaitLineEnd()
	return true
}

// emitting runs work, which may call emit, with the record locked. It then wakes both writers.
func (s *stream) emitting(work func()) {
	store := s.output.store
	store.mu.Lock()
	defer store.mu.Unlock()
	s.header = api.AppendLogHeader(s.header[:0], time.Now(), int(s.output.run.Load()), s.name)
	work()
	store.queued()
	s.sink.queued()
}

// emit queues lines for the sink and the record. Each ends in a newline, as for a lineWriter.
func (s *stream) emit(lines []byte, partial bool) {
	if s.writeLine != nil {
		from := len(s.sink.queue)
		s.sink.queue = s.writeLine(s.sink.queue, lines, partial)
		s.sink.returnCarriage(from)
	}
	s.store(lines[s.unfinished.stored:], api.TagOf(partial))
}

// store queues lines for the record.
func (s *stream) store(lines []byte, tag api.LogTag) {
	// Only a crash loop on a stalled disk comes this far.
	if store := s.output.store; len(store.queue) < 4*ceiling {
		store.queue = appendBlock(store.queue, s.header, lines, tag)
	}
}

// split emits the whole lines of data, and keeps the start of the next.
func (s *stream) split(data []byte) {
	for len(data) > 0 {
		if len(s.line) == 0 {
			// No line that ends this soon can be too long.
			if end := bytes.LastIndexByte(data[:min(len(data), maxLine+1)], '\n') + 1; end > 0 {
				s.emit(data[:end], false)
				data = data[end:]
				continue
			}
		}
		piece, rest, whole := bytes.Cut(data, []byte("\n"))
		if room := maxLine - len(s.line); len(piece) > room {
			s.line, data = append(s.line, piece[:room+1]...), data[room+1:]
			s.cutLine()
		} else {
			s.line, data = append(s.line, piece...), rest
			if whole {
				s.endLine(false)
			}
		}
	}
}

// cutLine ends a line that is a byte too long, between two characters.
func (s *stream) cutLine() {
	cut := maxLine
	for cut > maxLine-utf8.UTFMax && !utf8.RuneStart(s.line[cut]) {
		cut--
	}
	next := string(s.line[cut:])
	s.line = s.line[:cut]
	s.endLine(true)
	s.line = append(s.line, next...)
}

func (s *stream) endLine(partial bool) {
	s.line = append(s.line, '\n')
	s.emit(s.line, partial)
	s.line = s.line[:0]
	s.unfinished.lineEnded()
}

// remember keeps the end of the run's output, for EndRun.
func (o *Output) remember(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	data = data[max(0, len(data)-tailBytes):]
	if excess := len(o.tail) + len(data) - tailBytes; excess > 0 {
		o.tail = o.tail[:copy(o.tail, o.tail[excess:])]
	}
	o.tail = append(o.tail, data...)
}

// EndRun takes what a run, which has no process left, wrote last, and returns
// the end of it. It does not wait for a stalled reader.
func (o *Output) EndRun() string {
	for _, s := range o.streams {
		// Half of the ceiling is kept for podinit's own messages.
		s.empty(func() bool { return len(s.sink.queue) < ceiling/2 })
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	tail := o.tail
	o.tail = nil
	for lines := bytes.Count(bytes.TrimSuffix(tail, []byte("\n")), []byte("\n")) + 1; lines > tailLines; lines-- {
		_, tail, _ = bytes.Cut(tail, []byte("\n"))
	}
	return string(tail)
}

// Flush queues all that is left in the pipes, however long that takes.
func (o *Output) Flush() {
	for _, s := range o.streams {
		s.empty(func() bool {
			s.sink.awaitTurn()
			return true
		})
	}
}

// empty reads the pipe dry, for as long as proceed allows.
func (s *stream) empty(proceed func() bool) {
	s.sink.mu.Lock()
	defer s.sink.mu.Unlock()
	for proceed() {
		if s.take() {
			continue
		}
		if len(s.line) > 0 {
			s.emitting(func() { s.endLine(true) })
		}
		return
	}
}
