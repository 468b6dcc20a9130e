package image

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"podinit/manifest"
)

// ErrNeedsFetch means that an image has to be pulled or unpacked, and the Resolver has no Fetcher.
var ErrNeedsFetch = errors.New("an image has to be pulled or unpacked")

// An InterruptedError means that a signal ended a fetch, which has cleared up after itself.
type InterruptedError struct{ Signal syscall.Signal }

func (*InterruptedError) Error() string { return "interrupted" }

// A NeedError says why the image that an app names cannot be had.
type NeedError struct {
	// App is the first that names it.
	App, Image string
	Err        error
}

func (e *NeedError) Error() string { return fmt.Sprintf("app %q: %v", e.App, e.Err) }
func (e *NeedError) Unwrap() error { return e.Err }

// A Fetcher brings images into a store.
type Fetcher interface {
	// Fetch gives each of the missing images to its Settle, and stops at the first error that one returns.
	Fetch(store *Store, missing []Missing) error
}

// Missing is an image that has to be pulled or unpacked.
type Missing struct {
	// Name is the reference to pull. With a Source, it picks one of several images there.
	Name   string
	Source *Source
	// Settle takes the image, or returns the error with what the image was for.
	Settle func(*Held, error) error
}

// A Resolver gives the apps of a pod their images.
type Resolver struct {
	// Root is the state root.
	Root    string
	Options Options
	// Mappings are the values of --image, each REF=SOURCE.
	Mappings []string
	// Pinned are the images that an earlier run of the pod had, by the names that its apps write. None is pulled.
	Pinned map[string]*manifest.Image
	// RefuseUnused makes an error, not a warning, of a mapping for an image that no app has.
	RefuseUnused bool
	Warn         func(message string)
	// Fetch may be nil.
	Fetch Fetcher
}

// Resolve gives every app its image. While any copy of a lease is open, its image cannot be removed.
func (r Resolver) Resolve(pod *manifest.Pod) (leases []*os.File, err error) {
	images, leases, err := r.Find(pod)
	if err != nil || len(images) == 0 {
		return nil, err
	}
	if err := pod.UseImages(images); err != nil {
		releaseAll(leases)
		return nil, err
	}
	return leases, nil
}

// Find returns a pod's images by the names that its apps write, and leaves the pod as it is.
// It first finds all that is at hand, so that a pod with a slip in it downloads nothing, and one that
// needs no download starts no goroutine. ErrNeedsFetch comes before any warning or change.
func (r Resolver) Find(pod *manifest.Pod) (images map[string]*manifest.Image, leases []*os.File, err error) {
	mappings, err := parseMappings(r.Mappings)
	if err != nil {
		return nil, nil, err
	}
	needs := needsOf(pod, mappings)
	for _, m := range mappings {
		if r.RefuseUnused && !m.used && m.reference != "*" {
			return nil, nil, fmt.Errorf("--image: no app has the image %s", m.reference)
		}
	}
	store, missing, err := r.locateAll(needs)
	if err == nil && len(missing) > 0 && r.Fetch == nil {
		err = ErrNeedsFetch
	} else {
		r.warnOfUnused(mappings, len(needs) > 0)
	}
	if err == nil && len(missing) > 0 {
		err = r.Fetch.Fetch(store, missing)
	}
	images = map[string]*manifest.Image{}
	for _, n := range needs {
		images[n.written] = n.held.Image
		if n.held.Lease != nil {
			leases = append(leases, n.held.Lease)
		}
	}
	if err != nil {
		releaseAll(leases)
		return nil, nil, err
	}
	return images, leases, nil
}

func releaseAll(leases []*os.File) {
	for _, lease := range leases {
		Release(lease)
	}
}

// Maps reports whether a value of --image stands in for an image.
func (r Resolver) Maps(image string) bool {
	mappings, _ := parseMappings(r.Mappings)
	return image != "" && mappingFor(mappings, image) != nil
}

// MappedToOwnRoot returns a test of whether the values of --image map an image to /.
func MappedToOwnRoot(pairs []string) (func(image string) bool, error) {
	mappings, err := parseMappings(pairs)
	return func(image string) bool {
		m := mappingFor(mappings, image)
		return m != nil && m.source == "/"
	}, err
}

// locateAll meets the needs that are at hand, and returns the others.
func (r Resolver) locateAll(needs []*need) (store *Store, missing []Missing, errs error) {
	if len(needs) == 0 {
		return nil, nil, nil
	}
	store, err := Open(r.Root, r.Options)
	if err != nil {
		return nil, nil, err
	}
	for _, n := range needs {
		if pinned := r.Pinned[n.written]; pinned != nil {
			errs = errors.Join(errs, n.settle(store.holdAgain(pinned)))
			continue
		}
		held, lacked, err := store.locate(n)
		errs = errors.Join(errs, n.settle(held, err))
		if lacked != nil {
			missing = append(missing, *lacked)
		}
	}
	return store, missing, errs
}

func (r Resolver) warnOfUnused(mappings []*mapping, hasImages bool) {
	for _, m := range mappings {
		switch {
		case m.used:
		case m.reference != "*":
			r.Warn("--image: no app has the image " + m.reference)
		case !hasImages && m.source != "/":
			r.Warn("--image: no app has an image, so " + m.source + " is not used")
		}
	}
}

// A mapping is one value of --image.
type mapping struct {
	reference, source string
	used              bool
}

func parseMappings(pairs []string) (mappings []*mapping, errs error) {
	for _, pair := range pairs {
		reference, source, _ := strings.Cut(pair, "=")
		var err error
		switch {
		case reference == "" || source == "":
			err = fmt.Errorf("--image: %q is not REF=SOURCE; for every image write '*=SOURCE'", pair)
		case findMapping(mappings, reference) != nil:
			err = fmt.Errorf("--image: %s is given twice", reference)
		}
		errs = errors.Join(errs, err)
		mappings = append(mappings, &mapping{reference: reference, source: source})
	}
	return mappings, errs
}

func findMapping(mappings []*mapping, reference string) *mapping {
	for _, m := range mappings {
		if Same(m.reference, reference) {
			return m
		}
	}
	return nil
}

// mappingFor returns the mapping that names an image, or else the wildcard, or else nil.
func mappingFor(mappings []*mapping, image string) *mapping {
	return cmp.Or(findMapping(mappings, image), findMapping(mappings, "*"))
}

// A need is an image that one or more apps name.
type need struct {
	app, written string
	// source is empty unless --image gives one.
	source string
	policy manifest.PullPolicy
	held   Held
}

// needsOf lists the pod's images. Of several apps' pull policies, the most eager holds.
func needsOf(pod *manifest.Pod, mappings []*mapping) (needs []*need) {
	eagerness := []manifest.PullPolicy{manifest.PullNever, manifest.PullIfNotPresent, manifest.PullAlways}
	for _, app := range pod.Apps {
		if app.Image == "" {
			continue
		}
		if i := slices.IndexFunc(needs, func(n *need) bool { return n.written == app.Image }); i >= 0 {
			if slices.Index(eagerness, app.ImagePullPolicy) > slices.Index(eagerness, needs[i].policy) {
				needs[i].policy = app.ImagePullPolicy
			}
			continue
		}
		n := &need{app: app.Name, written: app.Image, policy: app.ImagePullPolicy}
		if m := mappingFor(mappings, app.Image); m != nil {
			n.source = m.source
			m.used = true
		}
		needs = append(needs, n)
	}
	return needs
}

// settle keeps the image, or returns the error with the app that needs it.
func (n *need) settle(held *Held, err error) error {
	switch {
	case err != nil && n.source != "":
		return &NeedError{App: n.app, Image: n.written, Err: fmt.Errorf("--image %s=%s: %w", n.written, n.source, err)}
	case err != nil:
		return &NeedError{App: n.app, Image: n.written, Err: err}
	case held != nil:
		n.held = *held
	}
	return nil
}
