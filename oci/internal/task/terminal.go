package task

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
)

// Terminal asks for a new pty of the app's own, as stdio and controlling terminal.
type Terminal struct {
	Rows, Columns uint16
	// Opened is given the master, which it must close, even if the start then fails.
	Opened func(master *os.File)
}

// Adopt gives a new pty its size, and passes its master to Opened.
func (t *Terminal) Adopt(master int) {
	_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: t.Rows, Col: t.Columns})
	_ = unix.SetNonblock(master, true)
	t.Opened(os.NewFile(uintptr(master), "pty"))
}

// OpenTerminal makes t in a root's devpts, and returns the end that its user gets. uid is the host's.
func OpenTerminal(t *Terminal, root, proc mount.Handle, uid int) (*os.File, error) {
	ptmx, err := root.Resolve("/dev/pts/ptmx")
	if err != nil {
		return nil, err
	}
	defer ptmx.Close()
	var fs unix.Statfs_t
	var stat unix.Stat_t
	err = errors.Join(unix.Fstatfs(int(ptmx), &fs), unix.Fstat(int(ptmx), &stat))
	if err != nil || fs.Type != unix.DEVPTS_SUPER_MAGIC || stat.Rdev != unix.Mkdev(5, 2) {
		return nil, errors.New("/dev/pts/ptmx has been replaced")
	}
	master, err := unix.Openat(int(proc), fmt.Sprintf("self/fd/%d", ptmx), terminalFlags, 0)
	if err != nil {
		return nil, err
	}
	return t.peer(master, uid)
}

// OpenOwnTerminal is OpenTerminal in podinit's own root. A uid of -1 is podinit's.
func OpenOwnTerminal(t *Terminal, uid int) (*os.File, error) {
	master, err := unix.Open("/dev/ptmx", terminalFlags, 0)
	if err != nil {
		return nil, fmt.Errorf("/dev/ptmx: %w", err)
	}
	return t.peer(master, uid)
}

const terminalFlags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC

// peer gets the other end from the master, and never by a path that the app could have replaced.
func (t *Terminal) peer(master, uid int) (*os.File, error) {
	defer t.Adopt(master)
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, terminalFlags)
	if errno != 0 {
		return nil, errno
	}
	_ = unix.Fchown(int(peer), uid, -1)
	return os.NewFile(peer, "pty"), nil
}
