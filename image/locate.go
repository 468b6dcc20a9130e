package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/manifest"
)

// locate returns the image that meets a need, or else the way to get it.
func (s *Store) locate(n *need) (*Held, *Missing, error) {
	if n.source == "" {
		return s.locateByName(n, n.written, n.policy)
	}
	if strings.HasSuffix(n.source, PackedSuffix) {
		packed, err := ReadPacked(n.source)
		return &Held{Image: packed}, nil, err
	}
	from, hasPrefix := ParseSource(n.source)
	info, err := os.Stat(from.Path)
	switch {
	case err != nil && (hasPrefix || LooksLikePath(n.source)):
		return nil, nil, errors.Unwrap(err)
	case err != nil && n.policy == manifest.PullAlways:
		// The policy was chosen for another image, and often only by its tag.
		return s.locateByName(n, n.source, manifest.PullIfNotPresent)
	case err != nil:
		return s.locateByName(n, n.source, n.policy)
	case info.IsDir() && !hasPrefix && !isLayout(from.Path):
		rootfs, err := directoryImage(n.written, from.Path, info)
		return &Held{Image: rootfs}, nil, err
	}
	return nil, &Missing{Name: n.written, Source: &from, Settle: n.settle}, nil
}

// holdAgain leases an image that a pod has had, whatever its name stands for now.
func (s *Store) holdAgain(image *manifest.Image) (*Held, error) {
	if image.ID == "" || isPacked(image) {
		return &Held{Image: image}, nil
	}
	held, err := s.Hold(image.ID, image.Name)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("image %s is no longer in the store", ShortID(image.ID))
	}
	return held, err
}

// LooksLikePath reports whether a source, which must not be empty, was meant as a file.
// It keeps a mistyped path from being sent to a registry.
func LooksLikePath(source string) bool {
	endings := []string{".tar", ".tgz", ".gz", ".zst", ".xz", ".bz2", ".aci"}
	return strings.ContainsAny(source[:1], "/.~") || strings.HasSuffix(source, "/") ||
		slices.Contains(endings, filepath.Ext(source))
}

func isLayout(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "oci-layout"))
	return err == nil
}

// directoryImage makes an image of a root filesystem. The host's root is the image with no layers.
func directoryImage(name, dir string, info fs.FileInfo) (*manifest.Image, error) {
	if dir == "/" {
		return &manifest.Image{Name: name}, nil
	}
	if hostRoot, err := os.Stat("/"); err == nil && os.SameFile(hostRoot, info) {
		return nil, errors.New("that is the host's root; if you mean it, write /")
	}
	dir, err := filepath.Abs(dir)
	return &manifest.Image{Name: name, Layers: []string{dir}}, err
}

// locateByName looks in the store, and says to pull as the policy asks.
func (s *Store) locateByName(n *need, name string, policy manifest.PullPolicy) (*Held, *Missing, error) {
	held, err := s.Find(name)
	isStored := err == nil
	// What an id, a digest or an ACI's name means is not a registry's to change. Nor is a name under localhost/, which
	// is where podman and an import put an image that came from no registry.
	isFixed := IsID(name) || strings.Contains(name, "@") || strings.HasPrefix(name, "localhost/") ||
		(isStored && (held.Image.AppcManifest != nil || held.Image.Name == ""))
	switch {
	case isStored && (policy != manifest.PullAlways || isFixed):
		return held, nil, nil
	case isStored:
		Release(held.Lease)
	case !errors.Is(err, ErrNotFound):
		return nil, nil, fmt.Errorf("image %s: %w", name, err)
	case IsID(name):
		const advice = "bring it in with `podinit image import`, or map it with --image"
		return nil, nil, fmt.Errorf("image %s is not in the store; %s", name, advice)
	case policy == manifest.PullNever:
		const advice = "pull or import it, or map it with --image"
		return nil, nil, fmt.Errorf("image %s is not in the store, and imagePullPolicy is Never; %s", name, advice)
	}
	settle := func(held *Held, err error) error {
		if err != nil && isStored {
			const advice = "imagePullPolicy is Always, so to run the stored image give"
			err = fmt.Errorf("%w; %s --image %s=%[3]s", err, advice, name)
		}
		return n.settle(held, err)
	}
	return nil, &Missing{Name: name, Settle: settle}, nil
}
