package config

import (
	"path"
	"strings"

	"podinit/internal/document"
	"podinit/internal/systemd"
)

// pathsInApp are absolute paths as an app sees them.
type pathsInApp []string

func (p *pathsInApp) Decode(d *document.Decoder, at document.Place) {
	for _, item := range d.Elements(at) {
		name := path.Clean(item.Text())
		if !path.IsAbs(name) || name == "/" {
			d.Errorf(item, "must be an absolute path below /")
		}
		*p = append(*p, name)
	}
}

// A cgroupParent is a cgroup's absolute path, or the name of one of systemd's slices.
type cgroupParent string

func (c *cgroupParent) Decode(d *document.Decoder, at document.Place) {
	*c = cgroupParent(at.Text())
	switch name := at.Text(); {
	case path.IsAbs(name) && path.Clean(name) == name:
	case path.Ext(name) != ".slice" || strings.Contains(name, "/"):
		d.Errorf(at, "must be a cgroup's path, such as /pods, or a systemd slice, such as pods.slice")
	case !systemd.Booted():
		d.Errorf(at, "is a slice, but systemd does not run this host; write a cgroup's path, such as /pods")
	}
}

// mountPropagation says whether the host's later mounts show in an app's volumes.
type mountPropagation string

const hostToContainer mountPropagation = "HostToContainer"

func (m *mountPropagation) Decode(d *document.Decoder, at document.Place) {
	*m = mountPropagation(at.Text())
	if *m != hostToContainer && *m != "None" {
		d.Errorf(at, "must be None or HostToContainer")
	}
}
