package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/remove"
	"podinit/stage0"
)

// formatVersion is that of a workload's directory, and of every file in it.
const formatVersion = 1

// Names in a workload's directory, which only its owner can read.
const (
	lockFile     = "lock"
	desiredFile  = "desired.json"
	progressFile = "progress.json"
	eventsFile   = "events.jsonl"
	// templatesDir has a file for each revision, by its hash.
	templatesDir = "templates"
	// resultsDir has a file for each pod that is yet to be counted, which its PID 1
	// writes. The pod's own record could be removed before that.
	resultsDir = "results"
)

// A store is a workload's directory.
type store struct{ root, name string }

func workloadsDir(root string) string { return filepath.Join(root, stage0.WorkloadsDir) }

func (s store) path(names ...string) string {
	return filepath.Join(append([]string{workloadsDir(s.root), s.name}, names...)...)
}

// load decodes a stored file of a version that this program knows. It leaves into as it is if the file is
// missing or empty.
func load[T any](name string, into *T) error {
	text, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(text) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	var header struct{ Version int }
	err = json.Unmarshal(text, &header)
	if header.Version > formatVersion {
		const advice = "use that one, or remove its directory"
		return fmt.Errorf("%s was %w (format %d); %s", name, errNewer, header.Version, advice)
	}
	if err != nil || header.Version < 1 || json.Unmarshal(text, into) != nil {
		const advice = "`podinit rm` removes the workload, and `podinit ps` shows any pods that are left"
		return fmt.Errorf("%s is damaged; %s", name, advice)
	}
	return nil
}

var errNewer = errors.New("made by a newer podinit")

// keep stores a value as JSON.
func keep[T any](name string, value T, durability atomicfile.Durability) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = atomicfile.Write(name, text, 0o600, durability)
	}
	if err != nil {
		return fmt.Errorf("store the workload: %w", err)
	}
	return nil
}

// empty removes podinit's files from the directory, but for the lock. Without its desired state the
// workload is gone, so that goes first.
func (s store) empty() error {
	if err := remove.Tree(s.path(desiredFile)); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.path())
	for _, entry := range entries {
		if entry.Name() != lockFile && isOwnName(entry.Name()) {
			err = errors.Join(err, remove.Tree(s.path(entry.Name())))
		}
	}
	return err
}

// remove removes a directory that is claimed.
func (s store) remove() error {
	err := s.empty()
	if err == nil {
		err = os.Remove(s.path(lockFile))
		// A new workload of this name may already have moved in.
		_ = unix.Rmdir(s.path())
	}
	return err
}
