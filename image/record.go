package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/checksum"
	"podinit/manifest"
)

// ErrNotFound means that the store has no such image.
var ErrNotFound = errors.New("not in the store")

// A Record describes an image. It is never rewritten, since leases lock its file.
type Record struct {
	Version int `json:"version,omitempty"`
	// ID is the digest of the configuration, or an ACI's "sha512-HEX".
	ID      string    `json:"id"`
	Added   time.Time `json:"added"`
	Created time.Time `json:"created,omitzero"`
	// Layers are top first.
	Layers  []string `json:"layers"`
	Size    int64    `json:"size"`
	Process Process  `json:"process"`
	Appc    []byte   `json:"appc,omitempty"`
}

// Process has the field names of an OCI image's "config".
type Process struct {
	Entrypoint, Cmd, Env         []string            `json:",omitempty"`
	User, WorkingDir, StopSignal string              `json:",omitempty"`
	Volumes                      map[string]struct{} `json:",omitempty"`
	// HealthCheck has a whole command in place of Docker's "Test".
	HealthCheck *manifest.HealthCheck `json:"Healthcheck,omitempty"`
}

// A Held image cannot be removed until every copy of Lease is closed.
type Held struct {
	Image *manifest.Image
	Lease *os.File
}

// Find takes a name, an id or the start of an id. It looks only in the store.
func (s *Store) Find(nameOrID string) (*Held, error) {
	target, err := s.identify(nameOrID)
	if err != nil {
		return nil, err
	}
	held, err := s.Hold(target.ID, target.Name)
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNotFound
	}
	return held, err
}

func (s *Store) recordPath(id string) string {
	return s.path(recordsDir, strings.Replace(id, ":", "-", 1))
}

// Hold takes a lease on the image with an id, and gives it a name.
func (s *Store) Hold(id, name string) (*Held, error) {
	lease, err := lockPath(s.recordPath(id), unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	r, err := decodeRecord(id, lease)
	if err != nil {
		Release(lease)
		return nil, err
	}
	p := s.latest(r).Process
	return &Held{Lease: lease, Image: &manifest.Image{
		ID:           id,
		Name:         name,
		Layers:       s.LayerDirs(r.Layers),
		AppcManifest: r.Appc,
		Entrypoint:   p.Entrypoint,
		Cmd:          p.Cmd,
		Env:          p.Env,
		User:         p.User,
		WorkingDir:   p.WorkingDir,
		StopSignal:   p.StopSignal,
		Volumes:      slices.Sorted(maps.Keys(p.Volumes)),
		HealthCheck:  p.HealthCheck,
	}}, nil
}

// LayerDirs returns where the layers with these keys have their files.
func (s *Store) LayerDirs(keys []string) []string {
	dirs := make([]string, len(keys))
	for i, key := range keys {
		dirs[i] = s.path(layersDir, key, layerFiles)
	}
	return dirs
}

func decodeRecord(id string, file io.Reader) (*Record, error) {
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	var r Record
	// With no layers, an image would be taken for the host's root.
	if json.Unmarshal(content, &r) != nil || r.ID != id || len(r.Layers) == 0 ||
		slices.ContainsFunc(r.Layers, isBadKey) {
		return nil, fmt.Errorf(
			"the store's record of %[1]s is damaged; remove it with `podinit image rm %[1]s`",
			ShortID(id),
		)
	}
	return &r, nil
}

// isBadKey reports whether a text cannot be the name of a layer.
func isBadKey(key string) bool { return len(key) != checksum.Length || !isHex(key) }

func (s *Store) readRecord(id string) (*Record, error) {
	file, err := os.Open(s.recordPath(id))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return decodeRecord(id, file)
}

func (s *Store) ids() ([]string, error) {
	entries, err := os.ReadDir(s.path(recordsDir))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if id := strings.Replace(entry.Name(), "sha256-", ociPrefix, 1); IsID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Records returns those that can be read, and an error if there are others.
func (s *Store) Records() ([]*Record, error) {
	ids, errs := s.ids()
	var records []*Record
	for _, id := range ids {
		if r, err := s.readRecord(id); err == nil {
			records = append(records, r)
		} else if !errors.Is(err, os.ErrNotExist) {
			errs = errors.Join(errs, err)
		}
	}
	return records, errs
}

// Publish makes an image visible. Its layers must be in place, and locked.
func (s *Store) Publish(r *Record, names []Alias) (held *Held, err error) {
	err = s.locked(func() error {
		_, err := os.Stat(s.recordPath(r.ID))
		isNew := err != nil
		if isNew {
			r.Version, r.Added = recordVersion, time.Now().UTC()
			if err := atomicfile.SyncDir(s.path(layersDir)); err != nil {
				return err
			}
			if err := writeJSON(s.recordPath(r.ID), r); err != nil {
				return err
			}
		}
		if err = s.setNames(r.ID, names); err == nil {
			held, err = s.Hold(r.ID, FirstName(names))
		}
		if err != nil && isNew {
			_, _ = s.removeImage(r.ID, nil)
		}
		return err
	})
	return held, err
}

// Reuse names an image that is already stored, and fails with os.ErrNotExist otherwise.
func (s *Store) Reuse(id string, names []Alias) (*Held, error) {
	held, err := s.Hold(id, FirstName(names))
	if err != nil || len(names) == 0 {
		return held, err
	}
	if err := s.locked(func() error { return s.setNames(id, names) }); err != nil {
		Release(held.Lease)
		return nil, err
	}
	return held, nil
}
