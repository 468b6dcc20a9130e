package image

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/internal/atomicfile"
)

// The name of a discarded layer ends in this many of these letters.
const (
	discardedLength  = 26
	discardedLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
)

// checkVacant refuses to make a store in a directory that holds someone else's
// files. It accepts what a podinit leaves while it is making one.
func (s *Store) checkVacant() error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, s.isForeign) {
		return nil
	}
	// The format is checked last, since another podinit may have made and filled the store meanwhile.
	exists, err := s.checkFormat()
	if exists || err != nil {
		return err
	}
	return fmt.Errorf("%s has files but is not an image store", s.dir)
}

// isForeign reports whether an entry cannot be part of a store that has no format yet.
func (s *Store) isForeign(entry os.DirEntry) bool {
	switch entry.Name() {
	case lockFile:
		return false
	case namesDir, recordsDir, layersDir, tmpDir:
		inner, _ := os.ReadDir(s.path(entry.Name()))
		return !entry.IsDir() || slices.ContainsFunc(inner, func(file os.DirEntry) bool {
			return entry.Name() != tmpDir || !isTemporary(file.Name())
		})
	default:
		return !atomicfile.IsDraft(entry.Name())
	}
}

// isTemporary reports whether a name in tmpDir is one that the store gives.
func isTemporary(name string) bool {
	kind, suffix, _ := strings.Cut(name, "-")
	switch kind {
	case "draft", "scratch":
		return suffix != "" && strings.Trim(suffix, "0123456789") == ""
	case "old":
		return len(suffix) >= discardedLength && strings.Trim(suffix, discardedLetters) == ""
	default:
		return !isBadKey(name)
	}
}
