// Package image keeps a store of unpacked images, and finds the images of a pod in it.
// Package fetch fills the store from registries and archives.
//
// The store's directory holds:
//
//	format             the version of all this
//	lock               held briefly, for each change to names, images and layers
//	names/HASH         a name and the image it stands for
//	images/ID          an image's record; a shared lock on it is a lease
//	layers/CHAIN/fs    a layer; a shared lock on its parent keeps it for a pull
//	tmp/               unfinished work, which is rubbish unless it is locked
//
// Things are added from the bottom of that list up, each by a rename once it is
// on disk, and are removed from the top down. So a crash leaves only rubbish.
package image

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"podinit/internal/atomicfile"

	"golang.org/x/sys/unix"
)

const formatVersion = 1

const (
	formatFile = "format"
	lockFile   = "lock"
	namesDir   = "names"
	recordsDir = "images"
	layersDir  = "layers"
	tmpDir     = "tmp"
)

const (
	defaultMaxBytes   = 64 << 30
	defaultMaxEntries = 2_000_000
)

// Registry holds the operator's choices for one registry.
type Registry struct {
	// Mirrors are tried in order, before the registry. A path is put before
	// the repository's name.
	Mirrors     []*url.URL
	MirrorsOnly bool
	PlainHTTP   bool
	// CAFile holds certificates to trust besides the system's.
	CAFile string
}

// Options are a store's limits and sources. All are optional.
type Options struct {
	// Registries is keyed by what RegistryName returns.
	Registries map[string]Registry
	// MaxBytes and MaxEntries cap each image, unpacked.
	MaxBytes, MaxEntries int64
	// Warn is called from many goroutines.
	Warn func(error)
	// Holders maps the id of each image that a stored workload or pod needs to words for that, such
	// as "workload web". Such an image is in use even while nothing holds its lease.
	Holders func() (map[string]string, error)
}

// A Store may be used by many goroutines and processes at once.
type Store struct {
	dir     string
	options Options
}

// Open returns the store under a state root. It makes nothing until an image is added.
func Open(root string, options Options) (*Store, error) {
	dir, err := filepath.Abs(filepath.Join(root, "images"))
	if err != nil {
		return nil, err
	}
	options.MaxBytes = cmp.Or(options.MaxBytes, defaultMaxBytes)
	options.MaxEntries = cmp.Or(options.MaxEntries, defaultMaxEntries)
	if options.Warn == nil {
		options.Warn = func(error) {}
	}
	if options.Holders == nil {
		options.Holders = func() (map[string]string, error) { return map[string]string{}, nil }
	}
	s := &Store{dir: dir, options: options}
	if _, err := s.checkFormat(); err != nil {
		return nil, err
	}
	return s, nil
}

// Dir returns the store's directory.
func (s *Store) Dir() string { return s.dir }

// Options returns the store's options, with their defaults filled in.
func (s *Store) Options() Options { return s.options }

func (s *Store) path(parts ...string) string { return s.dir + "/" + strings.Join(parts, "/") }

func (s *Store) checkFormat() (exists bool, err error) {
	text, err := os.ReadFile(s.path(formatFile))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("open the image store: %w; choose another with --root", err)
	}
	switch version, _ := strconv.Atoi(strings.TrimSpace(string(text))); {
	case version > formatVersion:
		return false, fmt.Errorf(
			"the image store %s was made by a newer podinit (format %d; this one reads %d); "+
				"use that one, or another --root",
			s.dir,
			version,
			formatVersion,
		)
	case version != formatVersion:
		return false, fmt.Errorf("%s is damaged, or %s is not an image store; move it away, or choose another --root",
			s.path(formatFile), s.dir)
	}
	return true, nil
}

// Prepare makes the store if there is none. It comes before anything is added.
func (s *Store) Prepare() error {
	if err := s.makePrivateDir(); err != nil {
		return fmt.Errorf("make the image store: %w; choose another place with --root", err)
	}
	return s.locked(func() error {
		if exists, err := s.checkFormat(); exists || err != nil {
			return err
		}
		for _, name := range []string{namesDir, recordsDir, layersDir, tmpDir} {
			if err := os.MkdirAll(s.path(name), 0o700); err != nil {
				return err
			}
		}
		return atomicfile.Write(s.path(formatFile), fmt.Appendln(nil, formatVersion), 0o600, atomicfile.Synced)
	})
}

// makePrivateDir shuts out other users, since layers hold setuid files and devices.
func (s *Store) makePrivateDir() error {
	if err := s.checkVacant(); err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Stat(s.dir, &stat); err != nil {
		return err
	}
	if int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d", s.dir, stat.Uid)
	}
	// Every file of every layer would inherit a default ACL.
	_ = unix.Removexattr(s.dir, "system.posix_acl_default")
	return os.Chmod(s.dir, 0o700)
}

// locked runs change under the store's lock.
func (s *Store) locked(change func() error) error {
	lock, err := os.OpenFile(s.path(lockFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer Release(lock)
	if err := flock(lock, unix.LOCK_EX); err != nil {
		return err
	}
	return change()
}

// writeJSON replaces a file of the store. It needs the store's lock.
func writeJSON[T Record | Alias](path string, value *T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(content, '\n'), 0o600, atomicfile.Synced)
}

// ScratchFile returns a file on the store's disk. It has no name, so
// it goes when it is closed or the process dies.
func (s *Store) ScratchFile() (*os.File, error) {
	file, err := os.CreateTemp(s.path(tmpDir), "scratch-")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}
