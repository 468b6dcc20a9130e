// Package atomicfile replaces a file so that a reader finds the old content or the new, never a part.
package atomicfile

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Durability says what a power cut may leave of a file.
type Durability int

const (
	// Synced files are on the disk, under their name, when the write returns.
	Synced Durability = iota
	// Unsynced files may have their old content after a power cut.
	Unsynced
	// Volatile files may be empty after a power cut, and cost no write to the disk before then.
	Volatile
)

// draftMark is in the name of every draft, after a dot and the file's own name.
const draftMark = ".draft-"

// Write replaces the file at path with data. A new file has perm, less the umask.
func Write(path string, data []byte, perm fs.FileMode, durability Durability) error {
	draft, err := Create(path, perm)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	return draft.Commit(durability)
}

// A Draft is the next content of a file. It lies beside that file until Commit or Discard.
type Draft struct {
	*os.File
	target string
	ended  bool
}

// Create begins a draft of the file at path. Defer a call of its Discard.
func Create(path string, perm fs.FileMode) (*Draft, error) {
	dir, name := filepath.Split(path)
	// The name is cut so that the draft's own is not too long.
	name = "." + name[:min(len(name), 200)] + draftMark + strconv.FormatUint(rand.Uint64(), 36)
	file, err := os.OpenFile(dir+name, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return &Draft{File: file, target: path}, nil
}

// IsDraft reports whether a directory's entry is a draft, which a killed process may have left.
func IsDraft(name string) bool {
	return strings.HasPrefix(name, ".") && strings.Contains(name, draftMark)
}

// Commit closes the draft and puts it in the file's place.
func (d *Draft) Commit(durability Durability) error {
	if durability == Synced {
		if err := d.Sync(); err != nil {
			return err
		}
	}
	if err := d.Close(); err != nil {
		return err
	}
	if durability == Volatile && d.exchange() {
		d.Discard()
		return nil
	}
	if err := os.Rename(d.Name(), d.target); err != nil {
		return err
	}
	d.ended = true
	if durability == Synced {
		return SyncDir(filepath.Dir(d.target))
	}
	return nil
}

// exchange swaps the draft with the file, if there is one. A rename over a file has ext4
// write the new one out at once, and an exchange does not.
func (d *Draft) exchange() bool {
	return unix.Renameat2(unix.AT_FDCWD, d.Name(), unix.AT_FDCWD, d.target, unix.RENAME_EXCHANGE) == nil
}

// Discard removes the draft. After Commit it does nothing.
func (d *Draft) Discard() {
	if d.ended {
		return
	}
	d.ended = true
	_ = d.Close()
	_ = unix.Unlink(d.Name())
}

// SyncDir writes a directory's entries to the disk.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
