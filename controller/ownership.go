package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"podinit/internal/api"
	"podinit/internal/lock"
)

// isOwnName reports whether podinit gives that name to an entry of a workload's directory.
func isOwnName(name string) bool {
	own := []string{
		lockFile, socketFile, desiredFile, progressFile, eventsFile, eventsFile + api.Older, templatesDir, resultsDir,
	}
	return slices.Contains(own, strings.TrimSuffix(name, ".new"))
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
// for any holder but the controller of a running workload, for which it gives ErrAttended.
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
			return nil, fmt.Errorf("a workload named %s %w", s.name, ErrAttended)
		}
	}
	return nil, fmt.Errorf("another podinit is making or removing the workload %s, and has not finished in %v",
		s.name, claimTimeout)
}

// attend claims the directory for a controller.
func (s store) attend() (*os.File, error) {
	file, err := s.claim()
	if err != nil {
		return nil, err
	}
	if err := lifeByte.Take(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
