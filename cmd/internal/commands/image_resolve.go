package commands

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"podinit/image"
	"podinit/manifest"
	"podinit/vm/initramfs"
)

func imageFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Name:      "image",
			KeepSpace: true,
			Usage: "use SOURCE for the image REF, given as `REF=SOURCE`; REF may be '*', " +
				"and SOURCE is a directory, / for the host's root, oci:DIR[:TAG], an archive or another reference",
		},
		configFlag(),
	}
}

// resolveImages gives every app its image. While any copy of a lease is open,
// its image cannot be removed.
func resolveImages(c *cli.Context, root string, pod *manifest.Pod) (leases []*os.File, err error) {
	mappings, err := parseImageMappings(c.StringSlice("image"))
	if err != nil {
		return nil, err
	}
	needs := imageNeeds(pod, mappings)
	for _, m := range mappings {
		switch {
		case m.used:
		case m.reference != "*":
			_, _ = fmt.Fprintf(c.App.ErrWriter, "podinit: warning: --image: no app has the image %s\n", m.reference)
		case len(needs) == 0 && m.source != "/":
			_, _ = fmt.Fprintf(
				c.App.ErrWriter,
				"podinit: warning: --image: no app has an image, so %s is not used\n",
				m.source,
			)
		}
	}
	if len(needs) == 0 {
		return nil, nil
	}
	err = meetImageNeeds(c, root, needs)
	images := map[string]*manifest.Image{}
	for _, n := range needs {
		images[n.written] = n.held.Image
		if n.held.Lease != nil {
			leases = append(leases, n.held.Lease)
		}
	}
	if err == nil {
		err = pod.UseImages(images)
	}
	if err != nil {
		for _, lease := range leases {
			_ = lease.Close()
		}
		return nil, err
	}
	return leases, nil
}

type imageMapping struct {
	reference, source string
	used              bool
}

func parseImageMappings(pairs []string) (mappings []*imageMapping, faults error) {
	for _, pair := range pairs {
		reference, source, _ := strings.Cut(pair, "=")
		switch {
		case reference == "" || source == "":
			faults = errors.Join(
				faults,
				fmt.Errorf("--image: %q is not REF=SOURCE; for every image write '*=SOURCE'", pair),
			)
		case slices.ContainsFunc(mappings, func(m *imageMapping) bool { return image.Same(m.reference, reference) }):
			faults = errors.Join(faults, fmt.Errorf("--image: %s is given twice", reference))
		}
		mappings = append(mappings, &imageMapping{reference: reference, source: source})
	}
	return mappings, faults
}

// An imageNeed is an image that one or more apps name.
type imageNeed struct {
	app, written string
	// source is empty unless --image gives one.
	source string
	policy manifest.PullPolicy
	held   image.Held
}

func imageNeeds(pod *manifest.Pod, mappings []*imageMapping) (needs []*imageNeed) {
	eagerness := []manifest.PullPolicy{manifest.PullNever, manifest.PullIfNotPresent, manifest.PullAlways}
	for _, app := range pod.Apps {
		if app.Image == "" {
			continue
		}
		if i := slices.IndexFunc(needs, func(n *imageNeed) bool { return n.written == app.Image }); i >= 0 {
			if slices.Index(eagerness, app.ImagePullPolicy) > slices.Index(eagerness, needs[i].policy) {
				needs[i].policy = app.ImagePullPolicy
			}
			continue
		}
		n := &imageNeed{app: app.Name, written: app.Image, policy: app.ImagePullPolicy}
		i := slices.IndexFunc(mappings, func(m *imageMapping) bool { return image.Same(m.reference, app.Image) })
		if i < 0 {
			i = slices.IndexFunc(mappings, func(m *imageMapping) bool { return m.reference == "*" })
		}
		if i >= 0 {
			n.source, mappings[i].used = mappings[i].source, true
		}
		needs = append(needs, n)
	}
	return needs
}

// A slowImage has to be pulled or unpacked.
type slowImage func(context.Context) (*image.Held, error)

// meetImageNeeds first finds all that is at hand, so that a pod with a slip in
// it downloads nothing, and one that needs no download starts no goroutine.
func meetImageNeeds(c *cli.Context, root string, needs []*imageNeed) error {
	s, err := openImages(c, root)
	if err != nil {
		return err
	}
	slow := map[*imageNeed]slowImage{}
	for _, n := range needs {
		held, fetch, fault := s.locate(n)
		err = errors.Join(err, n.settle(held, fault))
		if fetch != nil {
			slow[n] = fetch
		}
	}
	if err != nil || len(slow) == 0 {
		return err
	}
	return s.interruptibly(func(ctx context.Context) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		var fetches sync.WaitGroup
		for n, fetch := range slow {
			fetches.Go(func() {
				if err := n.settle(fetch(ctx)); err != nil {
					fail(err)
				}
			})
		}
		fetches.Wait()
		return context.Cause(ctx)
	})
}

func (n *imageNeed) settle(held *image.Held, err error) error {
	switch {
	case err != nil && n.source != "":
		return fmt.Errorf("app %q: --image %s=%s: %w", n.app, n.written, n.source, err)
	case err != nil:
		return fmt.Errorf("app %q: %w", n.app, err)
	case held != nil:
		n.held = *held
	}
	return nil
}

// locate returns the image, or else the way to get it.
func (s *imageSession) locate(n *imageNeed) (*image.Held, slowImage, error) {
	if n.source == "" {
		return s.locateByName(n.written, n.policy)
	}
	if strings.HasSuffix(n.source, initramfs.ImageSuffix) {
		packed, err := initramfs.ReadImage(n.source)
		return &image.Held{Image: packed}, nil, err
	}
	from, hasPrefix := image.ParseSource(n.source)
	info, err := os.Stat(from.Path)
	switch {
	case err != nil && (hasPrefix || looksLikePath(n.source)):
		return nil, nil, errors.Unwrap(err)
	case err != nil && n.policy == manifest.PullAlways:
		// The policy was chosen for another image, and often only by its tag.
		return s.locateByName(n.source, manifest.PullIfNotPresent)
	case err != nil:
		return s.locateByName(n.source, n.policy)
	case info.IsDir() && !hasPrefix && !isLayout(from.Path):
		rootfs, err := directoryImage(n.written, from.Path, info)
		return &image.Held{Image: rootfs}, nil, err
	}
	return nil, func(ctx context.Context) (*image.Held, error) { return s.store.Load(ctx, from, n.written) }, nil
}

// looksLikePath keeps a mistyped path from being sent to a registry.
func looksLikePath(source string) bool {
	endings := []string{".tar", ".tgz", ".gz", ".zst", ".xz", ".bz2", ".aci"}
	return strings.ContainsAny(source[:1], "/.~") || strings.HasSuffix(source, "/") ||
		slices.Contains(endings, filepath.Ext(source))
}

func isLayout(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "oci-layout"))
	return err == nil
}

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

func (s *imageSession) locateByName(name string, policy manifest.PullPolicy) (*image.Held, slowImage, error) {
	held, err := s.store.Find(name)
	// What an id, a digest or an ACI's name means is not a registry's to change.
	isFixed := image.IsID(name) || strings.Contains(name, "@") ||
		(err == nil && (held.Image.AppcManifest != nil || held.Image.Name == ""))
	switch {
	case err == nil && (policy != manifest.PullAlways || isFixed):
		return held, nil, nil
	case err == nil:
		_ = held.Lease.Close()
	case !errors.Is(err, image.ErrNotFound):
		return nil, nil, fmt.Errorf("image %s: %w", name, err)
	case image.IsID(name):
		return nil, nil, fmt.Errorf(
			"image %s is not in the store; bring it in with `podinit image import`, or map it with --image",
			name,
		)
	case policy == manifest.PullNever:
		return nil, nil, fmt.Errorf(
			"image %s is not in the store, and imagePullPolicy is Never; pull or import it, or map it with --image",
			name,
		)
	}
	isStored := err == nil
	return nil, func(ctx context.Context) (*image.Held, error) {
		held, err := s.pull(ctx, name)
		if err != nil && isStored {
			err = fmt.Errorf(
				"%w; imagePullPolicy is Always, so to run the stored image give --image %s=%[2]s",
				err,
				name,
			)
		}
		return held, err
	}, nil
}
