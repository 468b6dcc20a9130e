package appc

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
)

// addVolume returns the native volume, for the caller to name.
func (r *reader) addVolume(at document.Place) *document.Node {
	volume := at.Made(document.Map, "")
	r.volumes.Push(volume)
	r.OptionalBool(at.Field("readOnly"))
	var foreign []string
	switch kind, source := at.Field("kind"), at.Field("source"); kind.Text() {
	case "empty":
		foreign = []string{"source"}
		for _, name := range []string{"mode", "uid", "gid"} {
			volume.Child("emptyDir", document.Map, at).Carry(name, at.Field(name))
		}
	case "host":
		foreign = []string{"mode", "uid", "gid"}
		hostPath := volume.Child("hostPath", document.Map, at)
		hostPath.Carry("recursive", at.Field("recursive"))
		hostPath.Set("path", source.Made(document.String, source.Text()))
		if !path.IsAbs(source.Text()) {
			r.Unreadablef(source, "is required, as an absolute path on the host")
		} else if !r.opts.SkipFiles {
			r.checkSource(source)
		}
	default:
		r.Errorf(kind, "%q is not one of empty, host", kind.Text())
	}
	for _, name := range foreign {
		if at.Field(name).Text() != "" {
			r.Errorf(at.Field(name), "has no meaning for a volume of kind %s", at.Field("kind").Text())
		}
	}
	return volume
}

func (r *reader) checkSource(source document.Place) {
	// In appc that is wrong with the machine, like a missing image, and not with the manifest.
	if _, err := os.Stat(source.Text()); r.opts.Validating && errors.Is(err, fs.ErrNotExist) {
		r.Warnf(source, "%q does not exist on this machine, so the pod cannot run here", source.Text())
		r.Silence(source)
		return
	}
	before := len(r.Errors)
	manifest.CheckFile(r.Findings, source, source.Text(), "", "")
	if actual, err := filepath.EvalSymlinks(source.Text()); err == nil && actual != filepath.Clean(source.Text()) {
		r.Errorf(source, "appc allows no symbolic link in a source; write %q", actual)
	}
	if len(r.Errors) > before {
		r.Silence(source)
	}
}

// readMounts fills each mount point with the mount at its path or else, as rkt
// does, with the volume of its name.
func (r *reader) readMounts(app *document.Node, owner, mounts, mountPoints document.Place) {
	points, targets := map[string]document.Place{}, map[string]document.Place{}
	for _, point := range r.Maps(mountPoints) {
		points[path.Clean(point.Field("path").Text())] = point
	}
	add := func(at document.Place, name *document.Node, volume document.Place) {
		target := at.Field("path")
		mount := at.Made(document.Map, "")
		mount.Set("name", name)
		mount.Set("mountPath", target.Made(document.String, target.Text()))
		if readOnly := volume.Field("readOnly"); readOnly.Written() {
			mount.Carry("readOnly", readOnly)
		} else {
			mount.Carry("readOnly", points[path.Clean(target.Text())].Field("readOnly"))
		}
		targets[path.Clean(target.Text())] = target
		app.Child("volumeMounts", document.List, mounts).Push(mount)
	}
	for _, mount := range r.Maps(mounts) {
		name := mount.Field("volume")
		if own := mount.Field("appVolume"); r.IsMap(own) {
			unique := "app-volume-" + strconv.Itoa(len(r.volumes.Items))
			r.addVolume(own).With("name", document.String, unique)
			add(mount, name.Made(document.String, unique), own)
		} else {
			add(mount, name.Made(document.String, name.Text()), r.declared[name.Text()])
		}
	}
	for _, point := range r.Maps(mountPoints) {
		name, target := point.Field("name"), point.Field("path")
		volume, declared := r.declared[name.Text()]
		switch _, filled := targets[path.Clean(target.Text())]; {
		case target.Text() == "":
			r.Errorf(target, "is required")
		case filled:
		case declared:
			add(point, name.Made(document.String, name.Text()), volume)
		default:
			r.Errorf(mounts, "nothing fills the mount point %q of app %q; add a mount with the path %q", name.Text(),
				owner.Field("name").Text(), target.Text())
		}
	}
	for target, at := range targets {
		const longestPath = 4096
		if len(target) >= longestPath {
			continue
		}
		for outer := path.Dir(target); path.IsAbs(outer) && outer != "/"; outer = path.Dir(outer) {
			if _, nested := targets[outer]; nested {
				r.Errorf(at, "appc allows no mount inside another, and %s is one", outer)
			}
		}
	}
}
