package image

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("lock "+file.Name(), err)
		}
	}
}

// lockPath fails with os.ErrNotExist also if the lock's last holder moved the
// file away, and with EWOULDBLOCK as flock does.
func lockPath(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var held, named unix.Stat_t
	if err = flock(file, how); err == nil {
		err = errors.Join(unix.Fstat(int(file.Fd()), &held), unix.Stat(path, &named))
	}
	if err == nil && held.Ino != named.Ino {
		err = os.ErrNotExist
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Release ends a lease or another lock. It unlocks first, because a child that is being forked may for a moment
// hold a copy of the descriptor.
func Release(lock *os.File) {
	_ = flock(lock, unix.LOCK_UN)
	_ = lock.Close()
}
