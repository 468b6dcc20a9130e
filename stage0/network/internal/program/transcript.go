package program

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	transcriptBytes = 16 << 10
	// maxOutput is how much of a program's output is read.
	maxOutput = 1 << 20
)

// NewTranscript makes a file in memory for a program's messages. Unlike a pipe it
// needs no reader, and unlike other files it cannot grow.
func NewTranscript() (*os.File, error) {
	fd, err := unix.MemfdCreate("messages", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "messages")
	err = file.Truncate(transcriptBytes)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Output returns what a program has written to a file or a transcript.
func Output(file *os.File) []byte {
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, maxOutput))
	return bytes.TrimRight(text, "\x00\n")
}

// LastLine returns the last message in a transcript, or "".
func LastLine(transcript *os.File) string {
	for _, line := range slices.Backward(strings.Split(string(Output(transcript)), "\n")) {
		// Without a syslog daemon, pasta follows each message with this one.
		if !strings.HasSuffix(line, " bytes to syslog") {
			return line
		}
	}
	return ""
}
