package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/internal/atomicfile"
	"podinit/internal/checksum"
	"podinit/internal/order"
)

const (
	ociPrefix = "sha256:"
	aciPrefix = "sha512-"
	// shortestBareID keeps a word such as "db" from meaning an id.
	shortestBareID = 6
)

// An Alias is one name of an image.
type Alias struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Implied marks a name that came with another, as the digest does with a
	// tag. It finds the image but does not keep it.
	Implied bool `json:"implied,omitempty"`
}

// IsID reports whether text is an id with its algorithm, or the start of one.
func IsID(text string) bool {
	const digitsAt = len(ociPrefix)
	return (strings.HasPrefix(text, ociPrefix) || strings.HasPrefix(text, aciPrefix)) && len(text) > digitsAt &&
		isHex(text[digitsAt:])
}

// ShortID is as much of an id as people are shown.
func ShortID(id string) string { return id[:min(len(id), len(ociPrefix)+12)] }

// Same reports whether two names, or two ids, are spellings of one.
func Same(a, b string) bool {
	if IsID(a) && IsID(b) {
		return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
	}
	return FullName(a) == FullName(b)
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

// FirstName returns the name that an image was asked for by, or "" if it has none.
func FirstName(names []Alias) string {
	if len(names) == 0 {
		return ""
	}
	return names[0].Name
}

// aliasPath hashes the name, which may be longer than a file's.
func (s *Store) aliasPath(name string) string {
	return s.path(namesDir, checksum.Of(name))
}

// readAlias takes a damaged file for a missing one, so the next pull mends it.
func readAlias(path string) (a Alias, err error) {
	content, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(content, &a) != nil || !IsID(a.ID)) {
		return Alias{}, os.ErrNotExist
	}
	return a, err
}

func (s *Store) aliases() ([]Alias, error) {
	entries, err := os.ReadDir(s.path(namesDir))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var all []Alias
	for _, entry := range entries {
		if atomicfile.IsDraft(entry.Name()) {
			continue
		}
		if a, err := readAlias(s.path(namesDir, entry.Name())); err == nil {
			all = append(all, a)
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	order.By(all, func(a, b Alias) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// setNames needs the store's lock. The first name, which is the one that was
// asked for, moves last.
func (s *Store) setNames(id string, names []Alias) error {
	for _, a := range slices.Backward(names) {
		a.ID = id
		if old, _ := readAlias(s.aliasPath(a.Name)); old == a || (old.ID == id && a.Implied) {
			continue
		}
		if err := writeJSON(s.aliasPath(a.Name), &a); err != nil {
			return err
		}
	}
	return nil
}

// identify finds the image that a name or an id means. For an id, the alias has no Name.
func (s *Store) identify(text string) (Alias, error) {
	if !IsID(text) {
		// The names of ACIs are stored as they are written.
		for _, name := range slices.Compact([]string{text, FullName(text)}) {
			if a, err := readAlias(s.aliasPath(name)); !errors.Is(err, os.ErrNotExist) {
				return a, err
			}
		}
		if len(text) < shortestBareID || !isHex(text) {
			return Alias{}, ErrNotFound
		}
	}
	ids, err := s.ids()
	ids = slices.DeleteFunc(ids, func(id string) bool {
		return !strings.HasPrefix(id, text) && !strings.HasPrefix(id[len(ociPrefix):], text)
	})
	switch {
	case err != nil:
		return Alias{}, err
	case len(ids) == 0:
		return Alias{}, ErrNotFound
	case len(ids) > 1:
		return Alias{}, fmt.Errorf("the ids of %d images start with %s; give more of it", len(ids), text)
	}
	return Alias{ID: ids[0]}, nil
}
