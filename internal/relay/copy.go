package relay

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// io.Copy holds a pipe or a buffer for as long as it waits for data. The functions here take one only when data
// has come, so that an idle connection costs no more than its sockets and goroutines.

const chunkBytes = 32 << 10

// A Chunk is what one read gave.
type Chunk struct {
	buffer [chunkBytes]byte
	length int
}

var chunks = sync.Pool{New: func() any { return new(Chunk) }}

// Bytes are valid until Release. A nil Chunk has none.
func (c *Chunk) Bytes() []byte {
	if c == nil {
		return nil
	}
	return c.buffer[:c.length]
}

// Release gives the buffer back. It takes nil.
func (c *Chunk) Release() {
	if c != nil {
		chunks.Put(c)
	}
}

// Receive waits for data, and returns either a Chunk or an error. The stream's end is io.EOF.
func Receive(from *net.TCPConn) (*Chunk, error) {
	raw, err := from.SyscallConn()
	if err != nil {
		return nil, err
	}
	var chunk *Chunk
	var readErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		chunk, _ = chunks.Get().(*Chunk)
		chunk.length, readErr = unix.Read(int(fd), chunk.buffer[:])
		if chunk.length <= 0 {
			chunk.Release()
			chunk = nil
		}
		return !errors.Is(readErr, unix.EAGAIN)
	})
	switch {
	case err != nil:
		return nil, err
	case readErr != nil:
		return nil, os.NewSyscallError("read", readErr)
	case chunk == nil:
		return nil, io.EOF
	}
	return chunk, nil
}

// Copy relays until from ends, which is no error. A read deadline on from interrupts it without losing data.
func Copy(to, from *net.TCPConn) error {
	source, sourceErr := from.SyscallConn()
	sink, sinkErr := to.SyscallConn()
	err := errors.Join(sourceErr, sinkErr)
	s := newSplicer(sink, source)
	for err == nil {
		err = s.spliceOnce()
		if errors.Is(err, errNoPipe) {
			err = copyOnce(to, from)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func copyOnce(to, from *net.TCPConn) error {
	chunk, err := Receive(from)
	if err != nil {
		return err
	}
	defer chunk.Release()
	_, err = to.Write(chunk.Bytes())
	return err
}

var errNoPipe = errors.New("no pipe is free")

// A splicer moves data between two sockets through a pipe, which saves copying it.
type splicer struct {
	sink, source syscall.RawConn
	// onReadable and onWritable are fill and drain, bound once so that a message allocates nothing.
	onReadable, onWritable func(fd uintptr) (done bool)

	// pipe is set only while it holds pending bytes.
	pipe    *pipe
	pending int64
	err     error
}

func newSplicer(sink, source syscall.RawConn) *splicer {
	s := &splicer{sink: sink, source: source}
	s.onReadable, s.onWritable = s.fill, s.drain
	return s
}

func (s *splicer) spliceOnce() error {
	s.err = nil
	if err := s.source.Read(s.onReadable); err != nil {
		return err
	}
	if s.err != nil {
		return s.err
	}
	err := s.sink.Write(s.onWritable)
	if s.pending > 0 {
		pipes().discard(s.pipe)
	} else {
		pipes().put(s.pipe)
	}
	s.pipe = nil
	if err != nil {
		return err
	}
	return s.err
}

func (s *splicer) fill(fd uintptr) (done bool) {
	p := pipes().take()
	if p == nil {
		s.err = errNoPipe
		return true
	}
	n, err := splice(int(fd), p.write, pipeBytes)
	if n > 0 {
		s.pipe, s.pending = p, n
		return true
	}
	pipes().put(p)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false
	case err != nil:
		s.err = os.NewSyscallError("splice", err)
	default:
		s.err = io.EOF
	}
	return true
}

func (s *splicer) drain(fd uintptr) (done bool) {
	for s.pending > 0 {
		n, err := splice(s.pipe.read, int(fd), int(s.pending))
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		if err != nil {
			s.err = os.NewSyscallError("splice", err)
			return true
		}
		s.pending -= n
	}
	return true
}

func splice(from, to, most int) (int64, error) {
	for {
		n, err := unix.Splice(from, nil, to, nil, most, unix.SPLICE_F_NONBLOCK)
		if !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
