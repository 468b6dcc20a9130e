package controller

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/atomicfile"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/oci"
)

// A Compose service has a directory of containers, which outlives its pods, its stop and a reboot, and goes when the
// workload is removed. In it is a directory for each container, named by its replica's number and by what it is made
// from. So a container that is started again finds its files, and one that is made anew does not.

// lineageFile holds a random word that is part of the names of the service's anonymous volumes. As under Docker, a
// service that was removed and is brought up again gets new ones.
const lineageFile = "lineage"

// trashPrefix marks a container's directory that is being deleted.
const trashPrefix = "deleted-"

func containersDir(root string, w *manifest.Workload) string {
	return oci.ContainersDir(root, w.Namespace, w.Name)
}

// filesOf names what a revision's containers are made from, or is "" for another kind. A restart is no part of that.
func filesOf(r *workloads.Revision) string {
	if r.Template.Compose == nil {
		return ""
	}
	same := *r
	same.Template = r.Template.WithImages(r.Template.Images)
	same.Template.RestartedAt = ""
	return hashOf(&same)
}

func containerName(t *template, replica int) string { return strconv.Itoa(replica) + "-" + t.files }

// prepareContainer makes the directory of a Compose service's container, and tells the instance of it.
func (c *controller) prepareContainer(t *template, instance *workloads.Instance) (err error) {
	if t.files == "" {
		return nil
	}
	dir := containersDir(c.root, t.Sample.Workload())
	instance.Files = containerName(t, instance.Index)
	err = os.MkdirAll(filepath.Join(dir, instance.Files), 0o700)
	// A new lineage waits for the disk.
	if err == nil && workloads.MayHaveAnonymousVolumes(t.Sample) {
		instance.Lineage, err = c.lineageIn(dir)
	}
	if err != nil {
		return fmt.Errorf("make the container's directory: %w", err)
	}
	return nil
}

func (c *controller) lineageIn(dir string) (string, error) {
	c.lineage.Lock()
	defer c.lineage.Unlock()
	name := filepath.Join(dir, lineageFile)
	word, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		word = []byte(manifest.NewUID())
		err = atomicfile.Write(name, word, 0o600, atomicfile.Synced)
	}
	return string(word), err
}

// containerFiles deletes the files of the containers that have been replaced or scaled away.
type containerFiles struct {
	c *controller
	// kept names those that the last sweep left.
	kept  []string
	swept bool
}

// sweep runs on the loop, so that no launch can come between the choice of a directory and its renaming.
func (f *containerFiles) sweep() {
	c := f.c
	var kept []string
	for replica := range c.desired.Workload.Compose.Replicas {
		kept = append(kept, containerName(c.templates[c.current().Hash], replica+1))
	}
	for _, p := range c.live {
		if name := containerName(c.templates[p.Revision], p.Index); !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	if f.swept && slices.Equal(kept, f.kept) {
		return
	}
	dir := containersDir(c.root, c.desired.Workload)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || slices.Contains(kept, name) || f.swept && strings.HasPrefix(name, trashPrefix) {
			continue
		}
		trash := filepath.Join(dir, trashPrefix+manifest.NewUID())
		if os.Rename(filepath.Join(dir, name), trash) == nil {
			c.tasks.Go(func() { _ = remove.Tree(trash) })
		}
	}
	f.kept, f.swept = kept, true
}

// removeContainers deletes the files of a Compose service's containers. Its volumes stay.
func (w *Workload) removeContainers() error {
	if w.desired == nil || w.desired.Workload.Compose == nil {
		return nil
	}
	dir := containersDir(w.root, w.desired.Workload)
	if err := remove.Tree(dir); err != nil {
		return fmt.Errorf("delete the files of %s: %w", w.desired.Workload, err)
	}
	// The namespace's directory goes with its last service.
	_ = os.Remove(filepath.Dir(dir))
	return nil
}
