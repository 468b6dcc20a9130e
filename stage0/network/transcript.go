package network

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A transcript takes a program's messages. Unlike a pipe it needs no reader, and
// unlike a file it cannot grow.
type transcript struct{ file *os.File }

const transcriptBytes = 16 << 10

func newTranscript() (transcript, error) {
	fd, err := unix.MemfdCreate("messages", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return transcript{}, os.NewSyscallError("memfd_create", err)
	}
	t := transcript{os.NewFile(uintptr(fd), "messages")}
	if err = t.file.Truncate(transcriptBytes); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	}
	if err != nil {
		t.close()
	}
	return t, err
}

func (t transcript) close() { _ = t.file.Close() }

func (t transcript) lastLine() string {
	lines := strings.Split(string(contents(t.file)), "\n")
	// Without a syslog daemon, pasta follows each message with this one.
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasSuffix(line, " bytes to syslog") })
	if len(lines) == 0 {
		return ""
	}
	return lines[len(lines)-1]
}

// contents is what a program has written to a file or a transcript.
func contents(file *os.File) []byte {
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, maxConfigBytes))
	return bytes.TrimRight(text, "\x00\n")
}
