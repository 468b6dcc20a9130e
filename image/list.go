package image

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/order"
)

// A Summary describes a stored image.
type Summary struct {
	ID    string   `json:"id"`
	Names []string `json:"names"`
	// Aliases also find the image: the digests of its tags, or an ACI's name without its version.
	Aliases []string  `json:"aliases"`
	Created time.Time `json:"created,omitzero"`
	Added   time.Time `json:"added"`
	// Size is that of the files in all its layers, shared or not.
	Size   int64 `json:"size"`
	Layers int   `json:"layers"`
	InUse  bool  `json:"inUse"`
}

// List gives the newest image first. With an error it still gives those it can read.
func (s *Store) List() ([]Summary, error) {
	summaries := []Summary{}
	if exists, err := s.checkFormat(); !exists {
		return summaries, err
	}
	// Under the lock, the test for a lease cannot be mistaken for one.
	err := s.locked(func() error {
		records, damage := s.Records()
		aliases, err := s.aliases()
		held, heldErr := s.options.Holders()
		for _, r := range records {
			summary := Summary{ID: r.ID, Created: r.Created, Added: r.Added, Size: r.Size, Layers: len(r.Layers)}
			summary.InUse = held[r.ID] != "" || s.isInUse(r.ID)
			summary.Names, summary.Aliases = namesFor(r.ID, aliases)
			summaries = append(summaries, summary)
		}
		return errors.Join(damage, err, heldErr)
	})
	order.By(summaries, func(a, b Summary) int { return b.Added.Compare(a.Added) })
	return summaries, err
}

func namesFor(id string, aliases []Alias) (given, implied []string) {
	given, implied = []string{}, []string{}
	for _, a := range aliases {
		if a.ID == id && a.Implied {
			implied = append(implied, a.Name)
		} else if a.ID == id {
			given = append(given, a.Name)
		}
	}
	return given, implied
}

func (s *Store) isInUse(id string) bool {
	lock, err := lockPath(s.recordPath(id), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		Release(lock)
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}
