package image

import (
	"errors"
	"os"
)

// recordVersion is that of a new record. One of version 0 lacks the image's volumes and health check.
const recordVersion = 1

// supplementPath names the file that stands in for a record of version 0. The record
// itself cannot be replaced, since leases lock it.
func (s *Store) supplementPath(id string) string { return s.recordPath(id) + ".supplement" }

// latest returns the record's supplement if it has one, and otherwise the record.
func (s *Store) latest(r *Record) *Record {
	if r.Version >= recordVersion {
		return r
	}
	file, err := os.Open(s.supplementPath(r.ID))
	if err != nil {
		return r
	}
	defer func() { _ = file.Close() }()
	supplement, err := decodeRecord(r.ID, file)
	if err != nil {
		return r
	}
	return supplement
}

// IsOutdated reports whether the image is stored without all of its configuration.
func (s *Store) IsOutdated(id string) bool {
	r, err := s.readRecord(id)
	return err == nil && s.latest(r).Version < recordVersion
}

// Supplement adds what an outdated record lacks, from the image's configuration.
func (s *Store) Supplement(id string, process Process) error {
	return s.locked(func() error {
		r, err := s.readRecord(id)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		r.Version, r.Process = recordVersion, process
		return writeJSON(s.supplementPath(id), r)
	})
}
