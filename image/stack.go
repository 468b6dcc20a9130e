package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/checksum"
	"podinit/internal/remove"
)

const (
	layerFiles    = "fs"
	layerSizeFile = "size.json"
	// MaxLayers leaves room under the 500 of overlayfs.
	MaxLayers = 480
	claimPoll = 20 * time.Millisecond
)

// ChainKey names a layer by its content and all that lies below it, as OCI's
// ChainID does. What is below matters, since a layer repeats the parents it
// leaves out; and so an image can have the same content twice.
func ChainKey(below, digest string) string {
	if digits, isSHA256 := strings.CutPrefix(digest, ociPrefix); isSHA256 && below == "" {
		return digits
	}
	return checksum.Of(ociPrefix + below + " " + digest)
}

// A Size is what layers take on the disk.
type Size struct {
	Bytes   int64 `json:"bytes"`
	Entries int64 `json:"entries"`
}

func readLayerSize(dir string) (size Size, err error) {
	content, err := os.ReadFile(dir + "/" + layerSizeFile)
	if err == nil {
		err = json.Unmarshal(content, &size)
	}
	return size, err
}

// A Slot is a layer that is either stored, or this goroutine's to unpack.
type Slot struct {
	Key    string
	lock   *os.File
	Stored bool
}

// A Stack holds the layers of an image that is being added.
type Stack struct {
	store *Store
	slots []*Slot
	// Size is that of the layers that have been filled.
	Size Size
}

// NewStack begins an image. Close the stack after Publish.
func (s *Store) NewStack() *Stack { return &Stack{store: s} }

// LayerSize returns the size of a stored layer.
func (s *Store) LayerSize(key string) (Size, error) { return readLayerSize(s.path(layersDir, key)) }

// Close releases the layers, and deletes whatever no image has come to use.
func (st *Stack) Close() {
	for _, l := range st.slots {
		Release(l.lock)
	}
	if _, err := st.store.sweep(); err != nil {
		st.store.options.Warn(fmt.Errorf("clear up the image store: %w", err))
	}
}

// Claim adds a layer to the stack. It waits while someone else is unpacking the layer.
// Claims go from the bottom layer up, so they cannot deadlock.
func (st *Stack) Claim(ctx context.Context, key string) (*Slot, error) {
	for {
		l, err := st.store.tryClaim(key)
		if err == nil {
			st.slots = append(st.slots, l)
			return l, nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, err
		}
		select {
		case <-time.After(claimPoll):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *Store) tryClaim(key string) (*Slot, error) {
	l := &Slot{Key: key}
	err := s.locked(func() (err error) {
		if l.lock, err = lockPath(s.path(layersDir, key), unix.LOCK_SH); !errors.Is(err, os.ErrNotExist) {
			l.Stored = true
			return err
		}
		if err := os.Mkdir(s.path(tmpDir, key), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
		if l.lock, err = lockPath(s.path(tmpDir, key), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, os.ErrNotExist) {
			return unix.EWOULDBLOCK // swept just now
		}
		return err
	})
	return l, err
}

// Fill has write make the layer's files at dest, unless they are stored. write
// may use work, a directory's name beside it, and must remove it. It is given the size of
// the stack so far, and returns the size with its layer.
func (st *Stack) Fill(l *Slot, write func(dest, work string, before Size) (Size, error)) error {
	s := st.store
	if l.Stored {
		size, err := readLayerSize(s.path(layersDir, l.Key))
		st.Size.Bytes += size.Bytes
		st.Size.Entries += size.Entries
		return err
	}
	dir, before := s.path(tmpDir, l.Key), st.Size
	dest, work := dir+"/"+layerFiles, dir+"/work"
	// An earlier claimant may have been killed.
	if err := errors.Join(remove.Tree(dest), remove.Tree(work)); err != nil {
		return err
	}
	after, err := write(dest, work, before)
	if err != nil {
		return err
	}
	st.Size = after
	size, err := json.Marshal(Size{Bytes: after.Bytes - before.Bytes, Entries: after.Entries - before.Entries})
	if err != nil {
		return err
	}
	if err := os.WriteFile(dir+"/"+layerSizeFile, size, 0o600); err != nil {
		return err
	}
	if err := unix.Syncfs(int(l.lock.Fd())); err != nil {
		return fmt.Errorf("write it to disk: %w", err)
	}
	return s.locked(func() error {
		if err := os.Rename(dir, s.path(layersDir, l.Key)); err != nil {
			return err
		}
		return flock(l.lock, unix.LOCK_SH)
	})
}

// KeysBelow lists the first count layers, top first.
func (st *Stack) KeysBelow(count int) []string {
	var keys []string
	for _, l := range slices.Backward(st.slots[:count]) {
		keys = append(keys, l.Key)
	}
	return keys
}
