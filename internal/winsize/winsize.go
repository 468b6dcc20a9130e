// Package winsize reads and sets the size of a terminal's window.
package winsize

import (
	"os"

	"golang.org/x/sys/unix"
)

// Of returns the size of the first of files that is a terminal, or nil if none is.
func Of(files ...*os.File) *unix.Winsize {
	for _, file := range files {
		var size *unix.Winsize
		control(file, func(fd int) {
			if found, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
				size = found
			}
		})
		if size != nil {
			return size
		}
	}
	return nil
}

// Own returns the size of this process's terminal, or 80 by 24 if it has none.
func Own() *unix.Winsize {
	if size := Of(os.Stdin, os.Stdout); size != nil {
		return size
	}
	return &unix.Winsize{Row: 24, Col: 80}
}

// Set resizes a terminal. It does nothing to any other file, or if size is nil.
func Set(terminal *os.File, size *unix.Winsize) {
	if size != nil {
		control(terminal, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	}
}

// control calls use with the file's descriptor. File.Fd would make a shared file blocking.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
