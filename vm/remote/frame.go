// Package remote runs podinit's commands in a machine for a client on its host. Only the full program imports it.
//
// A connection of vsock carries one call. A virtio port is one stream for all clients in turn, on which a client may
// die in the middle of a frame and leave its bytes for the next. So every frame has delimiters, a checksum and the
// number of its call, and a command is sent only once the machine has answered that call's greeting.
package remote

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"sync"
)

// protocolVersion is in each Welcome. The form of a frame, and the first two kinds, never change.
const protocolVersion = 1

// A kind says what a frame holds.
type kind byte

const (
	kindHello kind = iota + 1
	// kindWelcome and kindRequest hold JSON.
	kindWelcome
	kindRequest
	// kindStdin with no data ends the input. kindCredit allows one more such frame.
	kindStdin
	kindCredit
	kindStdout
	kindStderr
	// kindResize holds a Size, as JSON.
	kindResize
	// kindExit is the last, and holds the exit code.
	kindExit
)

const (
	// maxData is the most that a frame holds, and chunkSize the most of a stream.
	maxData, chunkSize = 1 << 20, 32 << 10
	// window is how many frames of input may be unread. The machine can thus always read on, and see a hang-up.
	window = 32

	headerSize, checksumSize = 9, 4
)

// These are SLIP's bytes (RFC 1055).
var (
	delimiter, escapedDelimiter = []byte{0xc0}, []byte{0xdb, 0xdc}
	escape, escapedEscape       = []byte{0xdb}, []byte{0xdb, 0xdd}
)

var errDamaged = errors.New("a frame is damaged")

type frame struct {
	call uint64
	kind kind
	data []byte
}

func (f frame) encode() []byte {
	plain := binary.BigEndian.AppendUint64(make([]byte, 0, headerSize+len(f.data)+checksumSize), f.call)
	plain = append(append(plain, byte(f.kind)), f.data...)
	plain = binary.BigEndian.AppendUint32(plain, crc32.ChecksumIEEE(plain))
	escaped := bytes.ReplaceAll(bytes.ReplaceAll(plain, escape, escapedEscape), delimiter, escapedDelimiter)
	return bytes.Join([][]byte{delimiter, escaped, delimiter}, nil)
}

func newFrameReader(from io.Reader) *bufio.Reader { return bufio.NewReaderSize(from, 2*chunkSize) }

// readFrame returns errDamaged for bytes that are no frame. The next call goes on after them.
func readFrame(from *bufio.Reader) (frame, error) {
	var escaped []byte
	for {
		piece, err := from.ReadSlice(delimiter[0])
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return frame{}, err
		}
		escaped = append(escaped, bytes.TrimSuffix(piece, delimiter)...)
		if len(escaped) > 2*(headerSize+maxData+checksumSize) {
			return frame{}, errDamaged
		}
		if err == nil && len(escaped) > 0 {
			break
		}
	}
	plain := bytes.ReplaceAll(bytes.ReplaceAll(escaped, escapedDelimiter, delimiter), escapedEscape, escape)
	end := len(plain) - checksumSize
	if end < headerSize || binary.BigEndian.Uint32(plain[end:]) != crc32.ChecksumIEEE(plain[:end]) {
		return frame{}, errDamaged
	}
	return frame{binary.BigEndian.Uint64(plain), kind(plain[headerSize-1]), plain[headerSize:end]}, nil
}

// A link is the sending side of a stream, for several goroutines.
type link struct {
	mu sync.Mutex
	to io.Writer
}

func (l *link) send(call uint64, kind kind, data []byte) error {
	if len(data) > maxData {
		return errors.New("the command is too long")
	}
	encoded := frame{call, kind, data}.encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.to.Write(encoded)
	return err
}

// A Welcome is the machine's answer to a greeting.
type Welcome struct {
	Version int `json:"version"`
	// BootBefore tells how the machine's last boot ended, unless that was in order.
	BootBefore string `json:"bootBefore,omitempty"`
}

// A Request is a command line.
type Request struct {
	// Words follow the program's name. They need not be text.
	Words [][]byte `json:"words"`
	// Terminal is set if the client's stdout is one.
	Terminal *Size `json:"terminal,omitempty"`
	// Env has what the client's environment says about its terminal.
	Env []string `json:"env,omitempty"`
}

// A Size is that of a terminal's window.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// encode cannot fail for these types.
func encode[T Welcome | Request | Size](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}
