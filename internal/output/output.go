// Package output opens the files that --result, --events and --termination-log name.
package output

import (
	"errors"
	"os"

	"podinit/internal/lock"
)

// Open opens a file for writing. It does not open stdout or stderr anew,
// which would empty a file that they are redirected to.
func Open(name string, flags int) (*os.File, error) {
	switch name {
	case "-", "/dev/stdout":
		return os.Stdout, nil
	case "/dev/stderr":
		return os.Stderr, nil
	default:
		return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|flags, 0o644)
	}
}

// IsStandard reports whether the file is stdout or stderr.
func IsStandard(file *os.File) bool { return file == os.Stdout || file == os.Stderr }

// Write replaces the file's text. It does nothing for an empty name.
func Write(name string, flags int, text []byte) error {
	if name == "" {
		return nil
	}
	file, err := Open(name, os.O_TRUNC|flags)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if !IsStandard(file) {
		err = errors.Join(err, file.Close())
	}
	return err
}

// Hold marks a file as a live pod's or workload's, for as long as any process has this open file.
func Hold(file *os.File) {
	if isOwnFile(file) {
		_ = lock.Byte(0).TryTake(file)
	}
}

// InUse reports whether the named file is held by a live pod or workload.
func InUse(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := Open(name, 0)
	if err != nil || IsStandard(file) {
		return false
	}
	defer func() { _ = file.Close() }()
	return lock.Byte(0).IsHeld(file)
}

// isOwnFile is false for stdout, a pipe or a device, which any number of pods may share.
func isOwnFile(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && !IsStandard(file)
}
