package systemd

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const journalSocket = "/run/systemd/journal/socket"

// IsJournal reports whether systemd has connected a descriptor of this process to the journal.
func IsJournal(fd int) bool {
	stream := os.Getenv("JOURNAL_STREAM")
	var stat unix.Stat_t
	return stream != "" && unix.Fstat(fd, &stat) == nil && stream == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// OpenJournal returns a socket that takes entries in the journal's native protocol. It is nil
// unless both stdout and stderr lead to the journal.
func OpenJournal() *os.File {
	if !IsJournal(unix.Stdout) || !IsJournal(unix.Stderr) {
		return nil
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	socket := os.NewFile(uintptr(fd), "journal")
	if unix.Connect(fd, &unix.SockaddrUnix{Name: journalSocket}) != nil {
		_ = socket.Close()
		return nil
	}
	return socket
}
