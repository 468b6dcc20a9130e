package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// resultDir is a filesystem of its own, which no app can fill.
	resultDir     = runDir + "/result"
	podResultFile = resultDir + "/result.json"
	// resultRoom is what a result file keeps free on its disk.
	resultRoom = 1 << 20
)

func mountResultDir() error {
	if err := os.MkdirAll(resultDir, 0o700); err != nil {
		return err
	}
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("tmpfs", resultDir, "tmpfs", inert, "mode=700"); err != nil {
		return fmt.Errorf("mount tmpfs on %s: %w", resultDir, err)
	}
	return nil
}

// resultIsFile reports whether the result goes to a file, and not to a device or a port.
func (s *Settings) resultIsFile() bool {
	return filepath.IsAbs(s.result) && !strings.HasPrefix(s.result, "/dev/")
}

// holds reports whether a path lies on the disk, or on one that is mounted below it.
func (d disk) holds(name string) bool {
	return strings.HasPrefix(filepath.Clean(name)+"/", d.target+"/")
}

// mountDisks mounts the disks in order, and clears the result file as soon as its
// disk is there. After an error, such as earlier, it mounts only those on the way
// to that file, so that the error still replaces the result of the boot before.
func mountDisks(ctx, stop context.Context, s *Settings, earlier error) error {
	lastForResult := -1
	for i, d := range s.mounts {
		if s.resultIsFile() && d.holds(s.result) {
			lastForResult = i
		}
	}
	err := earlier
	switch {
	case lastForResult >= 0:
	case s.resultIsFile() && isMemory(filepath.Dir(s.result)):
		err = errors.Join(err, fmt.Errorf("result %s: is in memory, and would be lost; mount a disk there", s.result))
	default:
		err = errors.Join(err, s.clearResult())
	}
	for i, d := range s.mounts {
		if err != nil && (i > lastForResult || !d.holds(s.result)) {
			continue
		}
		var ready func(device string) error
		if s.appliance && d.flags&unix.MS_RDONLY == 0 {
			// This takes as long as the disk is large, so the wait for devices does not bound it.
			ready = func(device string) error { return readyDisk(stop, DiskRequest{device, d.kind}) }
		}
		if mountErr := d.mount(ctx, ready); mountErr != nil {
			err = errors.Join(err, fmt.Errorf("mount %s on %s: %w", d.source, d.target, mountErr))
		} else if i == lastForResult {
			err = errors.Join(err, s.clearResult())
		}
	}
	return err
}

// clearResult durably empties the result file, so that a machine that is killed
// leaves no earlier job's result. It also takes the room that this job's will need.
func (s *Settings) clearResult() error {
	if !s.resultIsFile() {
		return nil
	}
	if info, err := os.Stat(s.result); err == nil && info.Mode().Type()&^os.ModeDir != 0 {
		// A pipe or a device keeps nothing.
		return nil
	}
	file, err := os.OpenFile(s.result, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return fmt.Errorf("result %s: %w", s.result, errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	// A disk that is nearly full may still have room for a small result.
	for room := int64(resultRoom); room >= 4096; room /= 4 {
		if !errors.Is(unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, room), unix.ENOSPC) {
			break
		}
	}
	if err := file.Sync(); err != nil {
		return fmt.Errorf("result %s: %w", s.result, errors.Unwrap(err))
	}
	return nil
}
