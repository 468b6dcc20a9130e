package steward

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/atomicfile"
	"podinit/internal/remove"
	"podinit/stage0"
	"podinit/vm/delivery"
)

// keepImages copies the packed images to a directory of the disk, and mounts that in their place. A pod or a revision
// that has one can then still be started under a later initramfs. It removes those that nothing has any more.
func (s *steward) keepImages(dir string) error {
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.MkdirAll(delivery.ImagesDir, 0o755)); err != nil {
		return err
	}
	if isMounted, err := mountinfo.Mounted(delivery.ImagesDir); isMounted || err != nil {
		return err
	}
	packed, earlier := imagesIn(delivery.ImagesDir), imagesIn(dir)
	unused := slices.DeleteFunc(slices.Clone(earlier), func(name string) bool { return slices.Contains(packed, name) })
	for _, name := range s.unmentioned(unused) {
		if err := os.Remove(filepath.Join(dir, name+image.PackedSuffix)); err != nil {
			return err
		}
	}
	// The description is written last and removed first, so a directory that has none is not whole.
	entries, _ := os.ReadDir(dir)
	whole := imagesIn(dir)
	for _, entry := range entries {
		if entry.IsDir() && !slices.Contains(whole, entry.Name()) {
			s.flush()
			if err := remove.Tree(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	for _, name := range packed {
		if !slices.Contains(whole, name) {
			if err := s.copyImage(filepath.Join(delivery.ImagesDir, name), filepath.Join(dir, name)); err != nil {
				return errors.Join(err, remove.Tree(filepath.Join(dir, name)))
			}
		}
	}
	return unix.Mount(dir, delivery.ImagesDir, "", unix.MS_BIND, "")
}

// imagesIn returns the names of the images that have a description.
func imagesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name, isDescription := strings.CutSuffix(entry.Name(), image.PackedSuffix); isDescription {
			names = append(names, name)
		}
	}
	return names
}

func (s *steward) copyImage(from, to string) error {
	description, err := os.ReadFile(from + image.PackedSuffix)
	if err != nil {
		return err
	}
	if err := image.Flatten([]string{from}, to); err != nil {
		return err
	}
	s.flush()
	return atomicfile.Write(to+image.PackedSuffix, description, 0o644, atomicfile.Synced)
}

// unmentioned returns the images whose paths no saved pod and no workload holds. A directory has no id to ask by.
func (s *steward) unmentioned(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	files, _ := filepath.Glob(filepath.Join(s.root, "pods/*/record/*.json"))
	workloads := filepath.Join(s.root, stage0.WorkloadsDir)
	_ = filepath.WalkDir(workloads, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, name)
		}
		return nil
	})
	for _, file := range files {
		text, _ := os.ReadFile(file)
		names = slices.DeleteFunc(names, func(name string) bool {
			return bytes.Contains(text, []byte(delivery.ImagesDir+"/"+name))
		})
	}
	return names
}
