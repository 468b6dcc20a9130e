package filetree

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"time"

	"podinit/internal/api"
)

// Protocol is what the control socket's routes for files upgrade their connections to. It has exec's frames.
const Protocol = "podinit-files"

// The kinds of frame.
const (
	// frameEntry holds the mode, uid and gid in four bytes each, the size and the time in Unix nanoseconds in
	// eight each, and then the name, a zero byte and the link. The content follows in frames of its own.
	frameEntry byte = iota
	frameContent
	// frameSkip holds a message.
	frameSkip
	// frameEnd is the last. It holds why the tree is not whole, or nothing.
	frameEnd
)

const entryNumbers = 3*4 + 2*8

// ErrCutOff means that the frames stopped before their end.
var ErrCutOff = errors.New("the copy was cut off before it ended")

// A Sender is the Sink that writes frames. End must follow the last entry.
type Sender struct {
	frames api.Frames
	buffer []byte
}

// NewSender returns a Sender to w.
func NewSender(w io.Writer) *Sender { return &Sender{frames: api.Frames{W: w}} }

// Put sends an entry, but not its extended attributes.
func (s *Sender) Put(e *Entry, content io.Reader) error {
	var head []byte
	for _, number := range []uint32{e.Mode, e.UID, e.GID} {
		head = binary.BigEndian.AppendUint32(head, number)
	}
	head = binary.BigEndian.AppendUint64(head, uint64(e.Size))
	head = binary.BigEndian.AppendUint64(head, uint64(e.ModTime.UnixNano()))
	head = append(head, e.Name+"\x00"+e.Link...)
	if len(head) > api.MaxFrame {
		return errors.New("a file's name is too long")
	}
	if s.frames.Send(frameEntry, head) != nil {
		return ErrCutOff
	}
	if s.buffer == nil {
		s.buffer = make([]byte, api.MaxFrame)
	}
	for left := e.Size; left > 0; left -= api.MaxFrame {
		piece := s.buffer[:min(left, api.MaxFrame)]
		if _, err := io.ReadFull(content, piece); err != nil {
			return err
		}
		if s.frames.Send(frameContent, piece) != nil {
			return ErrCutOff
		}
	}
	return nil
}

// Skip sends a message.
func (s *Sender) Skip(message string) { s.sendText(frameSkip, message) }

// End sends the outcome.
func (s *Sender) End(outcome error) {
	text := ""
	if outcome != nil {
		text = outcome.Error()
	}
	s.sendText(frameEnd, text)
}

// sendText needs no error, since the other side misses the last frame.
func (s *Sender) sendText(kind byte, text string) {
	_ = s.frames.Send(kind, []byte(text[:min(len(text), api.MaxFrame)]))
}

// Receive gives the sink what a Sender has sent, and returns the outcome that it ended with.
func Receive(from io.Reader, sink Sink) error {
	for {
		kind, data, err := api.ReadFrame(from)
		switch {
		case err != nil:
			return ErrCutOff
		case kind == frameEnd && len(data) == 0:
			return nil
		case kind == frameEnd:
			return errors.New(string(data))
		case kind == frameSkip:
			sink.Skip(string(data))
		case kind == frameEntry && len(data) > entryNumbers:
			if err := sink.Put(decodeEntry(data), &contentReader{from: from}); err != nil {
				return err
			}
		default:
			return errors.New("a frame is out of place")
		}
	}
}

func decodeEntry(data []byte) *Entry {
	e := &Entry{
		Mode:    binary.BigEndian.Uint32(data),
		UID:     binary.BigEndian.Uint32(data[4:]),
		GID:     binary.BigEndian.Uint32(data[8:]),
		Size:    int64(binary.BigEndian.Uint64(data[12:])),
		ModTime: time.Unix(0, int64(binary.BigEndian.Uint64(data[20:]))),
	}
	e.Name, e.Link, _ = strings.Cut(string(data[entryNumbers:]), "\x00")
	return e
}

// A contentReader reads one file's frames. Its user knows their size, so it has no end of its own.
type contentReader struct {
	from    io.Reader
	pending []byte
}

func (c *contentReader) Read(buffer []byte) (int, error) {
	if len(c.pending) == 0 {
		kind, data, err := api.ReadFrame(c.from)
		switch {
		case err == nil && kind == frameEnd && len(data) > 0:
			return 0, errors.New(string(data))
		case err != nil || kind != frameContent:
			return 0, ErrCutOff
		}
		c.pending = data
	}
	n := copy(buffer, c.pending)
	c.pending = c.pending[n:]
	return n, nil
}
