package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/atomicfile"
	"podinit/internal/control"
	"podinit/internal/lock"
	"podinit/stage0/pods"
)

// isOwnName reports whether podinit gives that name to an entry of a workload's directory.
func isOwnName(name string) bool {
	own := []string{
		lockFile, control.Socket, desiredFile, progressFile, eventsFile, eventsFile + api.Older,
		templatesDir, resultsDir,
	}
	// A killed controller may have left a draft. In a directory that was stored earlier, its name ends in ".new".
	return atomicfile.IsDraft(name) || slices.Contains(own, strings.TrimSuffix(name, ".new"))
}

// isForeign reports whether something that podinit did not make has the directory's path.
// podinit makes the directory private, puts an empty lock file in it first, and removes that last.
func (s store) isForeign() bool {
	dir, err := os.Lstat(s.path())
	if err != nil || !dir.IsDir() {
		return err == nil
	}
	entries, err := os.ReadDir(s.path())
	if err != nil {
		return false
	}
	i := slices.IndexFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == lockFile })
	if i < 0 {
		return len(entries) > 0 || dir.Mode().Perm() != 0o700
	}
	marker, err := entries[i].Info()
	if err != nil {
		return false
	}
	// Modes may have been changed by a copy or a chmod, so podinit's own names count as well.
	onlyOwnNames := !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return !isOwnName(entry.Name()) })
	return !marker.Mode().IsRegular() || marker.Size() > 0 || marker.Mode().Perm() != 0o600 && !onlyOwnNames
}

const (
	// claimTimeout bounds the wait for a command that is making or removing a workload.
	claimTimeout  = 15 * time.Second
	claimInterval = 2 * time.Millisecond
)

// claim makes the directory if need be, and holds it until the file is closed. It waits
// for any holder but the controller of a running workload, for which it gives ErrRunning.
func (s store) claim() (*os.File, error) {
	if err := s.checkOwner(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(claimTimeout); time.Now().Before(deadline); time.Sleep(claimInterval) {
		if s.isForeign() {
			return nil, fmt.Errorf("%s was not made by podinit; move it, or choose another --name or --root", s.path())
		}
		// Another command may remove the directory while MkdirAll looks at it.
		if err := os.MkdirAll(s.path(), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
			return nil, fmt.Errorf("make the state directory: %w; choose another with --root", err)
		}
		file, err := lock.Claim(s.path(lockFile))
		if !errors.Is(err, lock.ErrHeld) && !errors.Is(err, os.ErrNotExist) {
			return file, err
		}
		if w := s.find(); w != nil && w.Live && !w.Ended() {
			return nil, errNameInUse(s.name)
		}
	}
	return nil, fmt.Errorf("another podinit is making or removing the workload %s, and has not finished in %v",
		s.name, claimTimeout)
}

// claimAsController claims the directory, and takes the bytes of its lock that show a controller.
func (s store) claimAsController() (*os.File, error) {
	file, err := s.claim()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(protocolByte.Take(file), lifeByte.Take(file)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// lifeByte is apart from the claim on the lock file, so that those who only wait for
// the controller's end never keep another from starting.
const lifeByte lock.Byte = 1

// ErrRunning means that the workload has a controller already.
var ErrRunning = errors.New("is already running")

func errNameInUse(name string) error { return fmt.Errorf("a workload named %s %w", name, ErrRunning) }

// checkOwner keeps podinit from running what another user has stored.
func (s store) checkOwner() error { return checkOwnerOf(s.root, workloadsDir(s.root)) }

// checkOwnerOf checks a state root, and one of its directories.
func checkOwnerOf(root, path string) error {
	var dir unix.Stat_t
	if unix.Stat(path, &dir) == nil && (int(dir.Uid) != os.Geteuid() || dir.Mode&unix.S_IWOTH != 0) {
		const advice = "act as its owner, or choose another state root with --root"
		return fmt.Errorf("%s belongs to another user, or is open to all; %s", path, advice)
	}
	return pods.CheckOwner(root)
}

// hasController reports whether a controller holds the directory, or a parent that is about to start one.
func (s store) hasController() bool {
	file, err := os.Open(s.path(lockFile))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return lifeByte.IsHeld(file)
}
