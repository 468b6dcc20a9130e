package image

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/remove"
)

// ErrInUse means that a pod or a workload needs an image.
var ErrInUse = errors.New("is in use")

// A Removal says what went.
type Removal struct {
	Names  []string `json:"names"`
	Images []string `json:"images"`
	// Freed is the size of the files in the layers that went.
	Freed int64 `json:"freed"`
}

// Remove takes a name away, and with its last name the image. Given an id, it
// removes the image with all its names.
func (s *Store) Remove(nameOrID string) (Removal, error) {
	var removal Removal
	if exists, err := s.checkFormat(); !exists {
		return removal, cmp.Or(err, ErrNotFound)
	}
	err := s.locked(func() error {
		target, err := s.identify(nameOrID)
		if err != nil {
			return err
		}
		aliases, err := s.aliases()
		if err != nil {
			return err
		}
		if given, _ := namesFor(target.ID, aliases); len(given) > 1 && slices.Contains(given, target.Name) {
			removal.Names = []string{target.Name}
			return os.Remove(s.aliasPath(target.Name))
		}
		if removal.Names, err = s.removeImage(target.ID, s.options.Holders); err == nil {
			removal.Images = []string{target.ID}
		}
		return err
	})
	if err != nil {
		return Removal{}, err
	}
	removal.Freed, err = s.sweep()
	return removal, err
}

// Prune removes the images that have no name, or with all, every one, unless
// they are in use. It also clears up after any podinit that was killed.
func (s *Store) Prune(all bool) (Removal, error) {
	var removal Removal
	if exists, err := s.checkFormat(); !exists {
		return removal, err
	}
	err := s.locked(func() error {
		ids, idsErr := s.ids()
		aliases, err := s.aliases()
		if err = errors.Join(idsErr, err); err != nil {
			return err
		}
		for _, id := range ids {
			if given, _ := namesFor(id, aliases); len(given) > 0 && !all {
				continue
			}
			if names, err := s.removeImage(id, s.options.Holders); err == nil {
				removal.Names, removal.Images = append(removal.Names, names...), append(removal.Images, id)
			} else if !errors.Is(err, ErrInUse) {
				return err
			}
		}
		return nil
	})
	if err == nil {
		removal.Freed, err = s.sweep()
	}
	return removal, err
}

// removeImage needs the store's lock, and leaves the layers to sweep.
// holders is nil for an image that none can have stored yet.
func (s *Store) removeImage(id string, holders func() (map[string]string, error)) (names []string, err error) {
	lock, err := lockPath(s.recordPath(id), unix.LOCK_EX|unix.LOCK_NB)
	leased := errors.Is(err, unix.EWOULDBLOCK)
	if err == nil {
		defer Release(lock)
	} else if !leased && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	// A holder is stored under a lease, so none can come to need the image once it is locked.
	if holders != nil {
		held, err := holders()
		if err != nil {
			return nil, err
		}
		if holder := held[id]; holder != "" {
			return nil, fmt.Errorf("%w by %s", ErrInUse, holder)
		}
	}
	if leased {
		return nil, fmt.Errorf("%w by a running pod", ErrInUse)
	}
	aliases, err := s.aliases()
	if err != nil {
		return nil, err
	}
	given, implied := namesFor(id, aliases)
	for _, name := range slices.Concat(implied, given) {
		if err := os.Remove(s.aliasPath(name)); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(remove.Tree(s.supplementPath(id)), remove.Tree(s.recordPath(id))); err != nil {
		return nil, err
	}
	return given, atomicfile.SyncDir(s.path(recordsDir))
}

// sweep deletes the layers of no image, and work that nobody is doing. The
// slow part is done without the store's lock.
func (s *Store) sweep() (freed int64, err error) {
	var rubbish []string
	err = s.locked(func() (err error) {
		freed, err = s.discardUnusedLayers()
		s.removeDrafts()
		entries, listErr := os.ReadDir(s.path(tmpDir))
		for _, entry := range entries {
			if !isTemporary(entry.Name()) {
				continue
			}
			if !entry.IsDir() {
				_ = os.Remove(s.path(tmpDir, entry.Name()))
			} else {
				rubbish = append(rubbish, s.path(tmpDir, entry.Name()))
			}
		}
		return errors.Join(err, listErr)
	})
	for _, path := range rubbish {
		if lock, busy := lockPath(path, unix.LOCK_EX|unix.LOCK_NB); busy == nil {
			err = errors.Join(err, remove.Tree(path))
			Release(lock)
		}
	}
	return freed, err
}

// removeDrafts removes what a killed writer left. It needs the store's lock.
func (s *Store) removeDrafts() {
	for _, dir := range []string{s.dir, s.path(namesDir), s.path(recordsDir)} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if atomicfile.IsDraft(entry.Name()) {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
	}
}

// discardedName returns a new name, for a layer that is moved to tmpDir to be deleted.
func discardedName() string {
	suffix := make([]byte, discardedLength)
	for i := range suffix {
		suffix[i] = discardedLetters[rand.IntN(len(discardedLetters))]
	}
	return "old-" + string(suffix)
}

// discardUnusedLayers moves the layers of no image to tmpDir, and returns their size.
func (s *Store) discardUnusedLayers() (freed int64, err error) {
	records, damage := s.Records()
	if damage != nil {
		// Any layer might belong to the image that cannot be read.
		s.options.Warn(damage)
		return 0, nil
	}
	used := map[string]bool{}
	for _, r := range records {
		for _, key := range r.Layers {
			used[key] = true
		}
	}
	entries, err := os.ReadDir(s.path(layersDir))
	moved := false
	for _, entry := range entries {
		if used[entry.Name()] || isBadKey(entry.Name()) {
			continue
		}
		lock, busy := lockPath(s.path(layersDir, entry.Name()), unix.LOCK_EX|unix.LOCK_NB)
		if busy != nil {
			continue
		}
		size, _ := readLayerSize(lock.Name())
		if moveErr := os.Rename(lock.Name(), s.path(tmpDir, discardedName())); moveErr == nil {
			freed, moved = freed+size.Bytes, true
		} else {
			err = errors.Join(err, moveErr)
		}
		Release(lock)
	}
	if moved {
		// After a crash, a half-deleted layer must not be found under its name.
		err = errors.Join(err, atomicfile.SyncDir(s.path(layersDir)))
	}
	return freed, err
}
