package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"podinit/image/internal/layer"
	"podinit/image/internal/stream"
	"podinit/internal/remove"
)

const (
	layerFiles    = "fs"
	layerSizeFile = "size.json"
	// maxLayers leaves room under the 500 of overlayfs.
	maxLayers = 480
	claimPoll = 20 * time.Millisecond
)

// chainKey names a layer by its content and all that lies below it, as OCI's
// ChainID does. What is below matters, since a layer repeats the parents it
// leaves out; and so an image can have the same content twice.
func chainKey(below string, content stream.Digest) string {
	if below == "" && len(content.Hex()) == 64 {
		return content.Hex()
	}
	return stream.DigestOf([]byte(ociPrefix + below + " " + string(content))).Hex()
}

type layerSize struct {
	Bytes   int64 `json:"bytes"`
	Entries int64 `json:"entries"`
}

func readLayerSize(dir string) (size layerSize, err error) {
	content, err := os.ReadFile(dir + "/" + layerSizeFile)
	if err == nil {
		err = json.Unmarshal(content, &size)
	}
	return size, err
}

// A slot is a layer that is either stored, or this goroutine's to unpack.
type slot struct {
	key    string
	lock   *os.File
	stored bool
}

// A stack holds the layers of an image that is being added.
type stack struct {
	store  *Store
	slots  []*slot
	budget layer.Budget
}

func (s *Store) newStack() *stack {
	return &stack{store: s, budget: layer.Budget{MaxBytes: s.options.MaxBytes, MaxEntries: s.options.MaxEntries}}
}

// close also deletes whatever no image has come to use.
func (st *stack) close() {
	for _, l := range st.slots {
		release(l.lock)
	}
	if _, err := st.store.sweep(); err != nil {
		st.store.options.Warn(fmt.Errorf("clear up the image store: %w", err))
	}
}

// claim waits while someone else is unpacking the layer. Claims go from the
// bottom layer up, so they cannot deadlock.
func (st *stack) claim(ctx context.Context, key string) (*slot, error) {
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

func (s *Store) tryClaim(key string) (*slot, error) {
	l := &slot{key: key}
	err := s.locked(func() (err error) {
		if l.lock, err = lockPath(s.path(layersDir, key), unix.LOCK_SH); !errors.Is(err, os.ErrNotExist) {
			l.stored = true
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

// fill has write make the layer's files at dest, unless they are stored. write
// may use work, a directory's name beside it, and must remove it.
func (st *stack) fill(l *slot, write func(dest, work string) error) error {
	s := st.store
	if l.stored {
		size, err := readLayerSize(s.path(layersDir, l.key))
		st.budget.Bytes, st.budget.Entries = st.budget.Bytes+size.Bytes, st.budget.Entries+size.Entries
		return err
	}
	dir, before := s.path(tmpDir, l.key), st.budget
	dest, work := dir+"/"+layerFiles, dir+"/work"
	// An earlier claimant may have been killed.
	if err := errors.Join(remove.Tree(dest), remove.Tree(work)); err != nil {
		return err
	}
	if err := write(dest, work); err != nil {
		return err
	}
	size, err := json.Marshal(layerSize{st.budget.Bytes - before.Bytes, st.budget.Entries - before.Entries})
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
		if err := os.Rename(dir, s.path(layersDir, l.key)); err != nil {
			return err
		}
		return flock(l.lock, unix.LOCK_SH)
	})
}

// keysBelow lists the first count layers, top first.
func (st *stack) keysBelow(count int) []string {
	var keys []string
	for _, l := range slices.Backward(st.slots[:count]) {
		keys = append(keys, l.key)
	}
	return keys
}
