package api

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// ExecProtocol is what POST /v1/exec upgrades its connection to: frames of one
// byte for the kind, four for the length (big-endian), and the data.
const ExecProtocol = "podinit-exec"

// ExecRequest is the body of that request.
type ExecRequest struct {
	Command  []string `json:"command"`
	Env      []string `json:"env,omitempty"`
	Dir      string   `json:"workingDir,omitempty"`
	User     string   `json:"user,omitempty"`
	Stdin    bool     `json:"stdin,omitempty"`
	Terminal bool     `json:"terminal,omitempty"`
	Rows     uint16   `json:"rows,omitempty"`
	Columns  uint16   `json:"columns,omitempty"`
}

// The kinds of frame.
const (
	// FrameStdin with no data ends the input.
	FrameStdin byte = iota
	FrameStdout
	FrameStderr
	// FrameExit is the last. It holds the code in a byte, then why the command could not be run.
	FrameExit
	// FrameResize holds rows and columns, in two bytes each.
	FrameResize
)

// MaxFrame is the most data that a frame holds.
const MaxFrame = 32 << 10

// Frames writes frames for several goroutines.
type Frames struct {
	W  io.Writer
	mu sync.Mutex
}

// Send writes one frame.
func (f *Frames) Send(kind byte, data []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.W.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(data))), data...))
	return err
}

// Pump sends what it reads, until either end fails.
func (f *Frames) Pump(kind byte, from io.Reader) {
	for buffer := make([]byte, MaxFrame); ; {
		n, err := from.Read(buffer)
		if n > 0 && f.Send(kind, buffer[:n]) != nil || err != nil {
			return
		}
	}
}

// ReadFrame reads one frame.
func ReadFrame(r io.Reader) (kind byte, data []byte, err error) {
	var header [5]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > MaxFrame {
		return 0, nil, errors.New("a frame is too long")
	}
	data = make([]byte, length)
	_, err = io.ReadFull(r, data)
	return header[0], data, err
}
