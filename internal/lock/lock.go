// Package lock locks single bytes of a file. A lock belongs to the open file, so
// a child can inherit it, and it ends with its last holder however that dies.
package lock

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Byte is an offset in a file, which need not be that long.
type Byte int64

// ErrHeld means that another has claimed the file.
var ErrHeld error = unix.EAGAIN

// Take takes the byte, once those who awaited its last holder have let go.
func (b Byte) Take(file *os.File) error {
	_, err := b.control(file, unix.F_OFD_SETLKW, unix.F_WRLCK)
	return err
}

// TryTake takes the byte, or returns ErrHeld at once.
func (b Byte) TryTake(file *os.File) error {
	_, err := b.control(file, unix.F_OFD_SETLK, unix.F_WRLCK)
	return err
}

// IsHeld reports whether another has taken the byte.
func (b Byte) IsHeld(file *os.File) bool {
	holder, err := b.control(file, unix.F_OFD_GETLK, unix.F_RDLCK)
	return err == nil && holder != unix.F_UNLCK
}

// Await blocks until nobody has the byte of the named file, if there is one.
func (b Byte) Await(name string) {
	if file, err := os.Open(name); err == nil {
		_, _ = b.control(file, unix.F_OFD_SETLKW, unix.F_RDLCK)
		_ = file.Close()
	}
}

func (b Byte) control(file *os.File, command int, kind int16) (holder int16, err error) {
	lock := &unix.Flock_t{Type: kind, Start: int64(b), Len: 1}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.FcntlFlock(file.Fd(), command, lock)
	}
	return lock.Type, err
}

// Claim opens the file, which it makes if need be, and takes its first byte. The
// error is os.ErrNotExist if the last holder has removed it or its directory meanwhile.
func Claim(name string) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	return takeFirstByte(file)
}

// takeFirstByte closes the file if it fails.
func takeFirstByte(file *os.File) (*os.File, error) {
	err := Byte(0).TryTake(file)
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0 {
		err = os.ErrNotExist
	}
	if err != nil {
		Gate.Release(file)
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// ErrTimeout means that another process has kept a byte for too long.
var ErrTimeout = errors.New("another podinit command has been busy with it for too long")

// TakeWithin takes the byte, for the caller alone or shared with other readers.
// A holder may have been stopped, so the wait has a bound.
func (b Byte) TakeWithin(file *os.File, shared bool, timeout time.Duration) error {
	kind := int16(unix.F_WRLCK)
	if shared {
		kind = unix.F_RDLCK
	}
	if _, err := b.control(file, unix.F_OFD_SETLK, kind); !errors.Is(err, ErrHeld) {
		return err
	}
	// The kernel has no timed wait, so this one is made on a descriptor that can outlive the caller's.
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	taken, abandoned := make(chan error), make(chan struct{})
	go func() {
		waiter := os.NewFile(uintptr(fd), file.Name())
		defer func() { _ = waiter.Close() }()
		_, err := b.control(waiter, unix.F_OFD_SETLKW, kind)
		select {
		case taken <- err:
		case <-abandoned:
			b.Release(waiter)
		}
	}()
	select {
	case err := <-taken:
		return err
	case <-time.After(timeout):
		close(abandoned)
		return ErrTimeout
	}
}

// Release gives up the byte for every process that shares the open file.
func (b Byte) Release(file *os.File) { _, _ = b.control(file, unix.F_OFD_SETLK, unix.F_UNLCK) }

// Gate is held while a claimed file's directory is being changed. Those who
// find the first byte taken after they have passed the gate know that it has a
// lasting holder, and not a command that is only clearing up.
const Gate Byte = 1 << 32

// ClaimAtGate is Claim for a file that has a Gate. It returns with both bytes taken.
func ClaimAtGate(name string, create bool, timeout time.Duration) (*os.File, error) {
	flags := os.O_RDWR | unix.O_NOFOLLOW
	if create {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(name, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Gate.TakeWithin(file, false, timeout); err != nil {
		_ = file.Close()
		return nil, err
	}
	return takeFirstByte(file)
}
