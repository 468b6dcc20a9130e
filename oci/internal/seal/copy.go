package seal

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// copyMode lets any user read the copy, as the full program's loader must.
const copyMode = 0o555

// sealedCopy copies a program to memory, or where the kernel will not execute that, to a file that has no name.
func sealedCopy(program *os.File) (*os.File, error) {
	copied, err := copyToMemory(program)
	if err == nil {
		return copied, nil
	}
	for _, dir := range []string{os.TempDir(), "/tmp", ".", "/bin", "/"} {
		if copied, err := copyToUnnamedFile(program, dir); err == nil {
			return copied, nil
		}
	}
	return nil, fmt.Errorf("copy it to memory, as no directory takes a copy: %w", err)
}

// copyToMemory makes a memfd that nobody can change.
func copyToMemory(program *os.File) (*os.File, error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate("podinit", flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) {
		// Before Linux 6.3 there is no such flag, and any memfd can be executed.
		fd, err = unix.MemfdCreate("podinit", flags)
	}
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	copied := os.NewFile(uintptr(fd), "podinit")
	if err := fill(copied, program); err != nil {
		return nil, errors.Join(err, copied.Close())
	}
	// This one fixes the mode, and is as new as MFD_EXEC.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_EXEC)
	const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals); err != nil {
		return nil, errors.Join(os.NewSyscallError("seal the copy", err), copied.Close())
	}
	return copied, nil
}

// copyToUnnamedFile makes a file that can never be given a name, so a write to it changes no later start.
func copyToUnnamedFile(program *os.File, dir string) (*os.File, error) {
	copied, err := os.OpenFile(dir, unix.O_TMPFILE|unix.O_EXCL|unix.O_RDWR, copyMode)
	if err != nil {
		return nil, err
	}
	// A file cannot be executed while it is open for writing.
	defer func() { _ = copied.Close() }()
	name := fmt.Sprintf("/proc/self/fd/%d", copied.Fd())
	if err := fill(copied, program); err != nil {
		return nil, err
	}
	// The directory may be mounted noexec.
	if err := unix.Access(name, unix.X_OK); err != nil {
		return nil, err
	}
	return os.OpenFile(name, unix.O_PATH, 0)
}

func fill(copied, program *os.File) error {
	if _, err := program.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if _, err := io.Copy(copied, program); err != nil {
		return err
	}
	return copied.Chmod(copyMode)
}
