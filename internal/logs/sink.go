// Package logs carries lines to their readers and to the disk: apps' output, and podinit's own
// messages and events. Each file has a bounded queue, so a slow reader slows the app that
// writes, and never an event loop.
package logs

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// Above backlog, apps' output stays in their pipes.
	backlog = 64 << 10
	// Above ceiling, even what cannot wait is turned away.
	ceiling = 1 << 20
	// How much is taken from a pipe at once. A line format may make it a hundred times more.
	rawReadSize, lineReadSize = 64 << 10, 16 << 10
)

var queueBuffers bufferPool

// Sink queues bytes for one file.
type Sink struct {
	fd  int
	put func([]byte) error
	// closeFile is set if the sink opens its file itself.
	closeFile func()

	mu      sync.Mutex
	changed sync.Cond
	queue   []byte
	backlog int
	// batches counts the times that the writer has taken the queue.
	batches int
	writing bool
	// midLine: the last byte queued was not a newline.
	midLine bool
	// raw: the file is a terminal on which a newline does not return the carriage.
	raw bool
	// pipe: the file is one.
	pipe bool
	// widened counts the apps' pipes that have grown to feed it.
	widened int
	dropped int
	err     error
	scratch []byte
}

// Sinks gives one Sink for each file, however many descriptors lead to it, so
// that lines keep their order.
type Sinks struct {
	// MayBeRaw says that a terminal may have been put in raw mode, for an app's pty.
	MayBeRaw bool

	// mu guards all, which is replaced and not changed when one leaves.
	mu    sync.Mutex
	all   []*Sink
	files map[[2]uint64]*Sink
}

// For returns the sink of a descriptor.
func (ss *Sinks) For(fd int) *Sink {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	file := [2]uint64{stat.Dev, stat.Ino}
	if ss.files[file] == nil {
		if ss.files == nil {
			ss.files = map[[2]uint64]*Sink{}
		}
		ss.files[file] = ss.add(fd, func(data []byte) error { return writeAll(fd, data) })
		ss.files[file].pipe = stat.Mode&unix.S_IFMT == unix.S_IFIFO
		if ss.MayBeRaw {
			modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
			ss.files[file].raw = err == nil && modes.Oflag&unix.OPOST == 0
		}
	}
	return ss.files[file]
}

// Writer returns a sink for w. If w is nil, the sink keeps nothing.
func (ss *Sinks) Writer(w io.Writer) *Sink {
	if w == nil {
		w = io.Discard
	}
	return ss.add(-1, func(data []byte) error {
		_, err := w.Write(data)
		return err
	})
}

func (ss *Sinks) add(fd int, put func([]byte) error) *Sink {
	s := &Sink{fd: fd, put: put, backlog: backlog}
	s.changed.L = &s.mu
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.all = append(ss.all, s)
	return s
}

// Flush blocks until all that was queued has been written.
func (ss *Sinks) Flush() {
	ss.mu.Lock()
	all := ss.all
	ss.mu.Unlock()
	for _, s := range all {
		s.Flush()
	}
}

// Flush blocks until the queue has been written.
func (s *Sink) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.changed.Wait()
	}
}

// Close writes the queue, closes a file that the sink has opened itself, and drops all that comes later.
func (s *Sink) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.changed.Wait()
	}
	if s.closeFile != nil {
		s.closeFile()
	}
	s.put, s.closeFile = func([]byte) error { return nil }, nil
}

// IsTerminal reports whether the sink's file is one.
func (s *Sink) IsTerminal() bool {
	_, err := unix.IoctlGetTermios(s.fd, unix.TCGETS)
	return err == nil
}

// Write queues whole lines without blocking. If the reader has been stalled
// for long they are dropped, and counted.
func (s *Sink) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) >= ceiling {
		s.dropped++
	} else {
		s.addLines(lines)
	}
	return len(lines), nil
}

// Insist is Write for the few lines that must never be dropped.
func (s *Sink) Insist(lines []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLines(lines)
}

// WriteThrough writes data as it is, between two batches of the queue, and blocks until it has.
func (s *Sink) WriteThrough(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.changed.Wait()
	}
	s.writing = true
	s.putUnlocked(data)
	s.writing = false
	s.changed.Broadcast()
	s.queued()
}

// putUnlocked writes to the file, and lets others queue meanwhile.
func (s *Sink) putUnlocked(data []byte) {
	s.mu.Unlock()
	err := s.put(data)
	s.mu.Lock()
	s.err = cmp.Or(s.err, err)
}

// Dropped counts the calls of Write that were turned away.
func (s *Sink) Dropped() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped
}

// Err is the first error that lost data, unless it was the reader's leaving.
func (s *Sink) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Sink) addLines(lines []byte) {
	from := len(s.queue)
	if s.midLine {
		s.queue = append(s.queue, '\n')
	}
	s.queue = append(s.queue, lines...)
	s.returnCarriage(from)
	s.queued()
}

// returnCarriage ends lines as a raw terminal needs, from that index of the queue on. No pty has seen those.
func (s *Sink) returnCarriage(from int) {
	if s.raw {
		s.queue = append(s.queue[:from], bytes.ReplaceAll(s.queue[from:], []byte("\n"), []byte("\r\n"))...)
	}
}

// queued starts the writer if it is idle. It follows every addition to the queue.
func (s *Sink) queued() {
	if len(s.queue) == 0 {
		return
	}
	s.midLine = s.queue[len(s.queue)-1] != '\n'
	if !s.writing {
		s.writing = true
		go s.write()
	}
}

// awaitTurn waits for room, or for one batch to go, so that a flood from one
// app cannot keep another out.
func (s *Sink) awaitTurn() {
	for batch := s.batches; len(s.queue) >= s.backlog && batch == s.batches; {
		s.changed.Wait()
	}
}

// write empties the queue, a batch at a time.
func (s *Sink) write() {
	batch := queueBuffers.get()
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		batch, s.queue = s.queue, batch[:0]
		s.batches++
		s.changed.Broadcast()
		s.putUnlocked(batch)
	}
	queueBuffers.put(batch)
	if cap(s.queue) > 3*s.backlog {
		s.queue = nil
	}
	s.writing = false
	s.changed.Broadcast()
}

// writeAll writes data to a descriptor. It drops what a closed pipe or a full disk will not take,
// since the pod must run on. It avoids os.File, which dies of a broken stdout.
func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch {
		case err == nil:
			data = data[n:]
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
		case errors.Is(err, unix.EPIPE):
			return nil
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
	return nil
}
