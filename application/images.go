package application

import (
	"errors"
	"fmt"
	"slices"

	"podinit/image"
	"podinit/manifest"
)

// findImages resolves each image once, however many members have it, and gives the members theirs.
func (p *Plan) findImages() {
	members := p.members()
	if len(members) == 0 {
		return
	}
	all := &manifest.Pod{}
	for _, m := range members {
		all.Apps = append(all.Apps, m.change.pod().Apps...)
	}
	resolver := p.request.Images
	resolver.Root, resolver.Options = p.request.root(), members[0].change.operator().Images
	resolver.Options.Warn = p.request.Workload.Warn
	if p.request.DryRun {
		resolver.Fetch = withoutPulls{resolver.Fetch, resolver.Warn}
	}
	images, leases, err := resolver.Find(all)
	if err != nil {
		for _, one := range Flatten(err) {
			p.blameImage(one)
		}
		return
	}
	p.leases = leases
	for _, m := range members {
		p.blame(m, m.change.useImages(images))
		m.hasImages = true
		for _, app := range m.change.pod().Apps {
			if resolver.Maps(app.Image) && !slices.Contains(m.entry.Member.Mapped, app.Image) {
				m.entry.Member.Mapped = append(m.entry.Member.Mapped, app.Image)
			}
		}
	}
}

// blameImage records an error at each place that names the image.
func (p *Plan) blameImage(err error) {
	failure, isOfImage := errors.AsType[*image.NeedError](err)
	if _, isInterrupted := errors.AsType[*image.InterruptedError](err); !isOfImage || isInterrupted {
		p.refuse(err)
		return
	}
	for _, m := range p.members() {
		for _, app := range m.change.pod().Apps {
			if app.Image == failure.Image {
				m.isRefused = true
				p.findings.Errorf(app.At().Field("image"), "%v", failure.Err)
			}
		}
	}
}

// withoutPulls is the fetcher of a dry run. It reads archives, since only that tells whether they have changed.
type withoutPulls struct {
	image.Fetcher
	warn func(message string)
}

func (f withoutPulls) Fetch(store *image.Store, missing []image.Missing) error {
	var archives []image.Missing
	for _, m := range missing {
		if m.Source != nil {
			archives = append(archives, m)
			continue
		}
		held, err := store.Find(m.Name)
		if err == nil {
			f.warn(fmt.Sprintf("image %s would be pulled again; a dry run takes it to be as it is stored", m.Name))
		} else {
			f.warn(fmt.Sprintf("image %s would be pulled; a dry run does not check that it exists", m.Name))
			// It has a program, and a user who is not root, so that nothing is refused for what it may lack.
			held = &image.Held{Image: &manifest.Image{Name: m.Name, Cmd: []string{"unknown"}, User: "65534"}}
		}
		if err := m.Settle(held, nil); err != nil {
			return err
		}
	}
	if len(archives) == 0 {
		return nil
	}
	return f.Fetcher.Fetch(store, archives)
}
