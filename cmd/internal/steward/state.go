package steward

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/atomicfile"
	"podinit/vm"
	"podinit/vm/delivery"
)

// state is what has been delivered to the machine. Its JSON is stored.
type state struct {
	delivery.Listing
	// Release is the digest of the packed manifests, images and flags that an appliance last applied by itself.
	Release string `json:"release,omitempty"`

	// dir holds the file, and packed is what the initramfs has brought.
	dir    string
	packed delivery.Listing
	// original is the initramfs's own delivery.Dir, if a directory of the disk has just been mounted over that.
	original *os.Root
}

// readVersioned leaves into as it is if there is no such file.
func readVersioned[T state | delivery.Listing | bootRecord](name string, into *T) error {
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var head struct{ Version int }
	if json.Unmarshal(text, &head) == nil && head.Version > delivery.Version {
		return fmt.Errorf("%s has version %d, and this podinit reads %d; use a newer podinit",
			name, head.Version, delivery.Version)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

func writeDurably[T state | bootRecord](name string, value *T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(name, text, 0o600, atomicfile.Synced)
}

// openState reads what earlier boots and stewards have left. An appliance with a disk has its delivery.Dir
// there, since apps may write to it. Any other machine starts from its initramfs at each boot.
func (s *steward) openState() (*state, error) {
	st := &state{dir: "/run/podinit-machine"}
	if err := readVersioned(delivery.ListingFile, &st.packed); err != nil {
		return nil, err
	}
	lasts := s.Appliance && !vm.IsVolatile(s.root)
	if lasts {
		st.dir = filepath.Join(s.root, "machine")
	} else {
		st.Listing = st.packed
		st.Files, st.Images = maps.Clone(st.Files), maps.Clone(st.Images)
	}
	if _, err := os.Stat(st.file()); err == nil {
		st.Listing = delivery.Listing{}
	}
	if err := errors.Join(os.MkdirAll(st.dir, 0o700), readVersioned(st.file(), st)); err != nil {
		return nil, err
	}
	if st.Images == nil {
		st.Images = map[string]delivery.Image{}
	}
	// A machine that was put together by hand keeps the files that it has.
	if _, err := os.Stat(delivery.Dir); lasts && (st.packed.Version != 0 || err != nil) {
		if err := st.mountFiles(); err != nil {
			return nil, fmt.Errorf("keep %s on the disk: %w", delivery.Dir, err)
		}
	}
	if lasts && st.packed.Version != 0 {
		if err := s.keepImages(filepath.Join(st.dir, "images")); err != nil {
			s.reporter.Warnf("the packed images cannot be kept on the disk, so an upgrade will lose them: %v", err)
		}
	}
	return st, nil
}

func (st *state) file() string { return filepath.Join(st.dir, "delivered.json") }

func (st *state) save() error {
	st.Version = delivery.Version
	return writeDurably(st.file(), st)
}

// mountFiles opens the initramfs's files, which a copy of the root's mount shows whatever is mounted over them.
func (st *state) mountFiles() error {
	own := filepath.Join(st.dir, "files")
	if err := errors.Join(os.MkdirAll(own, 0o755), os.MkdirAll(delivery.Dir, 0o755)); err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	if st.original, err = os.OpenRoot(fmt.Sprint("/proc/self/fd/", tree, delivery.Dir)); err != nil {
		return err
	}
	if isMounted, err := mountinfo.Mounted(delivery.Dir); isMounted || err != nil {
		return err
	}
	return unix.Mount(own, delivery.Dir, "", unix.MS_BIND, "")
}

// usableImages returns those that were packed or delivered and are still there, and those that the flags map.
func (s *steward) usableImages() map[string]delivery.Image {
	usable := map[string]delivery.Image{}
	for _, mapping := range valuesOf(s.flags, "image") {
		reference, source, _ := strings.Cut(mapping, "=")
		usable[reference] = delivery.Image{ID: source, Source: source}
	}
	for _, images := range []map[string]delivery.Image{s.state.packed.Images, s.state.Images} {
		for reference, listed := range images {
			if s.hasImage(listed.Source) {
				setImage(usable, reference, listed)
			}
		}
	}
	return usable
}

// setImage replaces every spelling of the reference.
func setImage(images map[string]delivery.Image, reference string, to delivery.Image) {
	maps.DeleteFunc(images, func(other string, _ delivery.Image) bool { return image.Same(other, reference) })
	images[reference] = to
}

// hasImage takes a path, or an id of the store.
func (s *steward) hasImage(source string) bool {
	if filepath.IsAbs(source) {
		return unix.Access(source, unix.F_OK) == nil
	}
	store, err := image.Open(s.root, image.Options{})
	if err != nil {
		return false
	}
	held, err := store.Find(source)
	if err == nil {
		image.Release(held.Lease)
	}
	return err == nil
}
