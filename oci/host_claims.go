package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// ClaimsDir holds a state root's claims, by namespace and name. Its last part is the layout's version.
func ClaimsDir(root string) string { return filepath.Join(root, "claims", "v1") }

func (h *Host) claimDir(pod *manifest.Pod, claim *manifest.Claim) string {
	return filepath.Join(ClaimsDir(h.StateRoot), pod.ClaimNamespace(claim), claim.ClaimName)
}

// KeepStoredClaims unbinds each claim that already has data under the state root
// from its PersistentVolume. As in a cluster, a claim stays with the storage that it first had.
func (h *Host) KeepStoredClaims(pod *manifest.Pod) (notices []error) {
	for i := range pod.Volumes {
		volume := &pod.Volumes[i]
		if volume.BoundClaim == nil {
			continue
		}
		dir := h.claimDir(pod, volume.BoundClaim)
		if entries, _ := os.ReadDir(dir); len(entries) == 0 {
			continue
		}
		const notice = "claim %s keeps its data in %s; to use its PersistentVolume, " +
			"stop the pod and move the files to %s"
		notices = append(notices, fmt.Errorf(notice, volume.BoundClaim.ClaimName, dir, volume.HostPath.Path))
		volume.PersistentVolumeClaim = volume.BoundClaim
		volume.BoundClaim, volume.HostPath = nil, nil
	}
	return notices
}

// createClaim makes a claim's directory if it is new. In a native pod, a new claim
// over an image's VOLUME starts with the image's files and owner, as under Docker.
func (h *Host) createClaim(pod *manifest.Pod, volume *manifest.Volume, made *madePaths) error {
	if pod.Rules().SeedsEmptyClaims {
		return h.seedEmptyClaim(pod, volume)
	}
	const openToAll = fs.ModeDir | 0o777
	dir := h.claimDir(pod, volume.PersistentVolumeClaim)
	seeds := claimSeeds(pod, volume.Name)
	if _, err := os.Lstat(dir); len(seeds) == 0 || !errors.Is(err, fs.ErrNotExist) {
		return made.create(dir, openToAll, 0o700)
	}
	if err := made.create(filepath.Dir(dir), fs.ModeDir|0o700, 0o700); err != nil {
		return err
	}
	// No claim can have this name. The claim appears whole or not at all.
	draft := filepath.Join(filepath.Dir(dir), ".new-"+pod.Name)
	defer func() { _ = remove.Tree(draft) }()
	if err := errors.Join(remove.Tree(draft), fillClaim(draft, seeds)); err != nil {
		return fmt.Errorf("copy the image's files: %w", err)
	}
	// A pod that shares the claim may have been quicker.
	if err := os.Rename(draft, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// A claimSeed is a directory of an image that a new claim starts with, at subPath.
type claimSeed struct {
	layers       []string
	dir, subPath string
}

// claimSeeds lists the mounts of a volume that cover an image's VOLUME.
// If one of them shows the whole claim, it is the only one.
func claimSeeds(pod *manifest.Pod, volume string) (seeds []claimSeed) {
	if !pod.Rules().SeedsClaims {
		return nil
	}
	for _, app := range pod.Apps {
		for _, m := range app.VolumeMounts {
			seed := claimSeed{layers: layersOf(app), dir: path.Clean(m.MountPath), subPath: path.Clean(m.SubPath)}
			isCovered := func(dir string) bool { return mount.Within(dir, seed.dir) }
			overlaps := func(other claimSeed) bool {
				return mount.Within(seed.subPath, other.subPath) || mount.Within(other.subPath, seed.subPath)
			}
			switch {
			case m.Name != volume || !slices.ContainsFunc(app.ImageVolumes(), isCovered):
			case seed.subPath == ".":
				return []claimSeed{seed}
			case !slices.ContainsFunc(seeds, overlaps):
				seeds = append(seeds, seed)
			}
		}
	}
	return seeds
}

// fillClaim copies the seeds to dir, and writes them to the disk.
func fillClaim(dir string, seeds []claimSeed) error {
	for _, seed := range seeds {
		dest := filepath.Join(dir, seed.subPath)
		if seed.subPath != "." {
			if err := new(madePaths).create(filepath.Dir(dest), fs.ModeDir|0o777, 0o777); err != nil {
				return err
			}
		}
		if err := copyOrMakeDir(seed.layers, seed.dir, dest, 0o777); err != nil {
			return err
		}
	}
	// After a power cut, a claim that exists must not hold empty files.
	return syncFilesystem(dir)
}
