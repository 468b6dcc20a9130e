package unisolated

import (
	"encoding/binary"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A keeperSocket leads to the keeper of one command. The keeper exits once the command and all
// its descendants have, and kills them if the socket is closed, as it is when podinit dies.
type keeperSocket struct{ file *os.File }

func (k keeperSocket) next() (word uint32, ok bool) {
	var bytes [4]byte
	_, err := io.ReadFull(k.file, bytes[:])
	return binary.NativeEndian.Uint32(bytes[:]), err == nil
}

// command returns the command's pid, which stays taken until proceed.
func (k keeperSocket) command() (pid int, started bool) {
	word, ok := k.next()
	return int(word), ok
}

// proceed lets the keeper reap.
func (k keeperSocket) proceed() { _, _ = k.file.Write([]byte{1}) }

// awaitStatus blocks until the command has ended. If the keeper was killed
// first, told is false. last says that the keeper is gone too.
func (k keeperSocket) awaitStatus() (status unix.WaitStatus, told, last bool) {
	word, told := k.next()
	_, more := k.next()
	return unix.WaitStatus(word), told, !more
}

// kill has the keeper kill all that is below it. It never blocks.
func (k keeperSocket) kill() {
	if raw, err := k.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
}

// close also has the keeper kill what is left.
func (k keeperSocket) close() { _ = k.file.Close() }
