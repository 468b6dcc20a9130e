package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// addVolume returns the native volume, for the caller to name.
func (r *appcReader) addVolume(at place) *node {
	volume := at.made(mapKind, "")
	r.volumes.push(volume)
	r.flag(at.field("readOnly"))
	var foreign []string
	switch kind, source := at.field("kind"), at.field("source"); kind.text() {
	case "empty":
		foreign = []string{"source"}
		for _, name := range []string{"mode", "uid", "gid"} {
			volume.child("emptyDir", mapKind, at).carry(name, at.field(name))
		}
	case "host":
		foreign = []string{"mode", "uid", "gid"}
		hostPath := volume.child("hostPath", mapKind, at)
		hostPath.carry("recursive", at.field("recursive"))
		hostPath.set("path", source.made(stringKind, source.text()))
		if !path.IsAbs(source.text()) {
			r.unreadablef(source, "is required, as an absolute path on the host")
		} else if !r.opts.SkipFiles {
			r.checkSource(source)
		}
	default:
		r.errorf(kind, "%q is not one of empty, host", kind.text())
	}
	for _, name := range foreign {
		if at.field(name).text() != "" {
			r.errorf(at.field(name), "has no meaning for a volume of kind %s", at.field("kind").text())
		}
	}
	return volume
}

func (r *appcReader) checkSource(source place) {
	// In appc that is a fault of the machine, like a missing image, not of the manifest.
	if _, err := os.Stat(source.text()); r.opts.validating && errors.Is(err, fs.ErrNotExist) {
		r.warnf(source, "%q does not exist on this machine, so the pod cannot run here", source.text())
		r.silence(source.path)
		return
	}
	before := len(r.errors)
	(&validator{findings: r.findings}).checkFile(source, source.text(), "", "")
	if actual, err := filepath.EvalSymlinks(source.text()); err == nil && actual != filepath.Clean(source.text()) {
		r.errorf(source, "appc allows no symbolic link in a source; write %q", actual)
	}
	if len(r.errors) > before {
		r.silence(source.path)
	}
}

// readMounts fills each mount point with the mount at its path or else, as rkt
// does, with the volume of its name.
func (r *appcReader) readMounts(app *node, owner, mounts, mountPoints place) {
	points, targets := map[string]place{}, map[string]place{}
	for _, point := range r.maps(mountPoints) {
		points[path.Clean(point.field("path").text())] = point
	}
	add := func(at place, name *node, volume place) {
		target := at.field("path")
		mount := at.made(mapKind, "")
		mount.set("name", name)
		mount.set("mountPath", target.made(stringKind, target.text()))
		if readOnly := volume.field("readOnly"); readOnly.written() {
			mount.carry("readOnly", readOnly)
		} else {
			mount.carry("readOnly", points[path.Clean(target.text())].field("readOnly"))
		}
		targets[path.Clean(target.text())] = target
		app.child("volumeMounts", listKind, mounts).push(mount)
	}
	for _, mount := range r.maps(mounts) {
		name := mount.field("volume")
		if own := mount.field("appVolume"); r.isMap(own) {
			unique := "app-volume-" + strconv.Itoa(len(r.volumes.items))
			r.addVolume(own).with("name", stringKind, unique)
			add(mount, name.made(stringKind, unique), own)
		} else {
			add(mount, name.made(stringKind, name.text()), r.declared[name.text()])
		}
	}
	for _, point := range r.maps(mountPoints) {
		name, target := point.field("name"), point.field("path")
		volume, declared := r.declared[name.text()]
		switch _, filled := targets[path.Clean(target.text())]; {
		case target.text() == "":
			r.errorf(target, "is required")
		case filled:
		case declared:
			add(point, name.made(stringKind, name.text()), volume)
		default:
			r.errorf(
				mounts,
				"nothing fills the mount point %q of app %q; add a mount with the path %q",
				name.text(),
				owner.field("name").text(),
				target.text(),
			)
		}
	}
	for target, at := range targets {
		for outer := path.Dir(target); strings.HasPrefix(outer, "/") && outer != "/" && len(target) < 4096; outer = path.Dir(outer) {
			if _, nested := targets[outer]; nested {
				r.errorf(at, "appc allows no mount inside another, and %s is one", outer)
			}
		}
	}
}
