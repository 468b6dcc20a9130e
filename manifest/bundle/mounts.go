package bundle

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// isStandardMount recognises the file systems that every app gets.
func isStandardMount(target, fsType string) bool {
	switch target {
	case "/proc":
		return fsType == "proc"
	case "/dev", "/dev/shm":
		return fsType == "tmpfs"
	case "/dev/pts":
		return fsType == "devpts"
	case "/dev/mqueue":
		return fsType == "mqueue"
	case "/sys":
		return fsType == "sysfs"
	case "/sys/fs/cgroup":
		return fsType == "cgroup" || fsType == "cgroup2"
	}
	return false
}

// readMount turns a bind or tmpfs mount into a volume of the pod and a mount of the app.
func (r *reader) readMount(at document.Place) {
	destination, fsType, options := at.Field("destination"), at.Field("type"), r.Elements(at.Field("options"))
	target := path.Join("/", r.TextOrEmpty(destination))
	has := func(names ...string) bool {
		return slices.ContainsFunc(options,
			func(option document.Place) bool { return slices.Contains(names, option.Text()) })
	}
	volume, mount := at.Made(document.Map, ""), at.Made(document.Map, "")
	switch {
	case destination.Text() == "":
		r.Errorf(destination, "is required")
		return
	case has("bind", "rbind") || fsType.Text() == "bind":
		hostPath := volume.Child("hostPath", document.Map, at)
		hostPath.With("recursive", document.Bool, strconv.FormatBool(has("rbind"))).
			Set("path", r.hostPath(at.Field("source")))
	case isStandardMount(target, fsType.Text()):
		r.checkStandardMount(at, target, options, has("ro"))
		return
	case fsType.Text() == "tmpfs":
		volume.Child("emptyDir", document.Map, at).
			With("medium", document.String, string(manifest.Memory)).
			With("mode", document.String, "1777")
	default:
		// A mount may be there to hide what is under it.
		r.Reject(fsType, "only bind and tmpfs mounts are supported, besides the usual ones under /proc, /dev and /sys",
			true)
		return
	}
	for _, option := range options {
		r.readMountOption(option, volume, mount)
	}
	*r.volumeCount++
	name := "bundle-mount-" + strconv.Itoa(*r.volumeCount)
	mount.With("name", document.String, name).Set("mountPath", destination.Made(document.String, target))
	r.pod.Child("volumes", document.List, at).Push(volume.With("name", document.String, name))
	r.app.Child("volumeMounts", document.List, at).Push(mount)
}

// checkStandardMount reports the options that differ from those of podinit's own mount.
func (r *reader) checkStandardMount(at document.Place, target string, options []document.Place, readOnly bool) {
	underSys := strings.HasPrefix(target, "/sys")
	if readOnly != underSys {
		r.Reject(at, "is not supported: /sys and its cgroups are read-only, and /proc and /dev are not", readOnly)
	}
	same := strings.Fields("ro rw nosuid noexec nodev relatime strictatime newinstance ptmxmode=0666 mode=0620 gid=5 " +
		"mode=755 mode=1777 size=65536k size=64m")
	for _, option := range options {
		if text := r.Literal(option); !slices.Contains(same, text) {
			r.Reject(option,
				"the option "+strconv.Quote(text)+" is not supported on "+target+", which podinit mounts itself",
				strings.HasPrefix(text, "hidepid") || strings.HasPrefix(text, "subset"))
		}
	}
}

// readMountOption applies one option to the volume or its mount, or refuses it.
func (r *reader) readMountOption(at document.Place, volume, mount *document.Node) {
	const harmless = "bind rbind private rprivate defaults exec suid relatime strictatime noatime nodiratime"
	name, value, _ := strings.Cut(r.Literal(at), "=")
	tmpfs := volume.Lookup("emptyDir")
	switch {
	case slices.Contains([]string{"ro", "rro", "rw"}, name):
		mount.Set("readOnly", at.Made(document.Bool, strconv.FormatBool(name != "rw")))
	case slices.Contains(strings.Fields(harmless), name):
	case name == "nodev":
		// The device cgroup already allows only the devices that are in /dev.
	case name == "nosuid" && r.OptionalBool(r.config.Field("process").Field("noNewPrivileges")):
	case name == "nosuid":
		r.Reject(at, "nosuid is not supported without `process.noNewPrivileges`, which does as much", true)
	case tmpfs != nil && name == "size":
		if unit := strings.ToUpper(strings.TrimLeft(value, "0123456789")); len(unit) == 1 && unit != "%" {
			value = value[:len(value)-1] + unit + "i"
		}
		tmpfs.Value.Set("sizeLimit", at.Made(document.String, value))
	case tmpfs != nil && name == "mode":
		tmpfs.Value.Set(name, at.Made(document.String, value))
	case tmpfs != nil && (name == "uid" || name == "gid"):
		tmpfs.Value.Set(name, at.Made(document.Number, value))
	default:
		r.Reject(at, "the option "+strconv.Quote(name)+" is not supported",
			!slices.Contains(strings.Fields("shared rshared slave rslave tmpcopyup dev"), name))
	}
}
