package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/image/internal/registry"
	"podinit/image/internal/stream"
)

const (
	ociPrefix = "sha256:"
	aciPrefix = "sha512-"
	// shortestBareID keeps a word such as "db" from meaning an id.
	shortestBareID = 6
)

// An alias is one name of an image.
type alias struct {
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
		stream.IsHex(text[digitsAt:])
}

// ShortID is as much of an id as people are shown.
func ShortID(id string) string { return id[:min(len(id), len(ociPrefix)+12)] }

// Same reports whether two names, or two ids, are spellings of one.
func Same(a, b string) bool {
	if IsID(a) && IsID(b) {
		return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
	}
	return fullName(a) == fullName(b)
}

func fullName(name string) string {
	if ref, err := registry.Parse(name); err == nil {
		return ref.String()
	}
	return name
}

// namesOf also gives a tag's digest, by which a manifest may pin the image.
func namesOf(ref registry.Reference, digest stream.Digest) []alias {
	if ref.Digest != "" || digest == "" {
		return []alias{{Name: ref.String()}}
	}
	return []alias{{Name: ref.String()}, {Name: ref.At(digest).String(), Implied: true}}
}

func firstName(names []alias) string {
	if len(names) == 0 {
		return ""
	}
	return names[0].Name
}

// aliasPath hashes the name, which may be longer than a file's.
func (s *Store) aliasPath(name string) string {
	return s.path(namesDir, stream.DigestOf([]byte(name)).Hex())
}

// readAlias takes a damaged file for a missing one, so the next pull mends it.
func readAlias(path string) (a alias, err error) {
	content, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(content, &a) != nil || !IsID(a.ID)) {
		return alias{}, os.ErrNotExist
	}
	return a, err
}

func (s *Store) aliases() ([]alias, error) {
	entries, err := os.ReadDir(s.path(namesDir))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var all []alias
	for _, entry := range entries {
		if a, err := readAlias(s.path(namesDir, entry.Name())); err == nil {
			all = append(all, a)
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b alias) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// setNames needs the store's lock. The first name, which is the one that was
// asked for, moves last.
func (s *Store) setNames(id string, names []alias) error {
	for _, a := range slices.Backward(names) {
		a.ID = id
		if old, _ := readAlias(s.aliasPath(a.Name)); old == a || (old.ID == id && a.Implied) {
			continue
		}
		if err := writeJSON(s, s.aliasPath(a.Name), &a); err != nil {
			return err
		}
	}
	return nil
}

// identify returns an alias with no Name for an id.
func (s *Store) identify(text string) (alias, error) {
	if !IsID(text) {
		// The names of ACIs are stored as they are written.
		for _, name := range slices.Compact([]string{text, fullName(text)}) {
			if a, err := readAlias(s.aliasPath(name)); !errors.Is(err, os.ErrNotExist) {
				return a, err
			}
		}
		if len(text) < shortestBareID || !stream.IsHex(text) {
			return alias{}, ErrNotFound
		}
	}
	ids, err := s.ids()
	ids = slices.DeleteFunc(ids, func(id string) bool {
		return !strings.HasPrefix(id, text) && !strings.HasPrefix(id[len(ociPrefix):], text)
	})
	switch {
	case err != nil:
		return alias{}, err
	case len(ids) == 0:
		return alias{}, ErrNotFound
	case len(ids) > 1:
		return alias{}, fmt.Errorf("the ids of %d images start with %s; give more of it", len(ids), text)
	}
	return alias{ID: ids[0]}, nil
}
