package manifest

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// isStandardMount recognises the file systems that every app gets.
func isStandardMount(target, fsType string) bool {
	return fsType != "" && strings.TrimSuffix(fsType, "2") == map[string]string{
		"/proc": "proc", "/dev": "tmpfs", "/dev/pts": "devpts", "/dev/shm": "tmpfs", "/dev/mqueue": "mqueue", "/sys": "sysfs", "/sys/fs/cgroup": "cgroup",
	}[target]
}

func (r *bundleReader) readMount(at place) {
	destination, fsType, options := at.field("destination"), at.field("type"), r.elements(at.field("options"))
	target := path.Join("/", r.textOrEmpty(destination))
	has := func(names ...string) bool {
		return slices.ContainsFunc(options, func(option place) bool { return slices.Contains(names, option.text()) })
	}
	volume, mount := at.made(mapKind, ""), at.made(mapKind, "")
	switch {
	case destination.text() == "":
		r.errorf(destination, "is required")
		return
	case has("bind", "rbind") || fsType.text() == "bind":
		hostPath := volume.child("hostPath", mapKind, at)
		hostPath.with("recursive", boolKind, strconv.FormatBool(has("rbind"))).
			set("path", r.hostPath(at.field("source")))
	case isStandardMount(target, fsType.text()):
		r.checkStandardMount(at, target, options, has("ro"))
		return
	case fsType.text() == "tmpfs":
		volume.child("emptyDir", mapKind, at).
			with("medium", stringKind, string(Memory)).
			with("mode", stringKind, "1777")
	default:
		// A mount may be there to hide what is under it.
		r.reject(
			fsType,
			"only bind and tmpfs mounts are supported, besides the usual ones under /proc, /dev and /sys",
			true,
		)
		return
	}
	for _, option := range options {
		r.readMountOption(option, volume, mount)
	}
	*r.volumeCount++
	name := "bundle-mount-" + strconv.Itoa(*r.volumeCount)
	mount.with("name", stringKind, name).set("mountPath", destination.made(stringKind, target))
	r.pod.child("volumes", listKind, at).push(volume.with("name", stringKind, name))
	r.app.child("volumeMounts", listKind, at).push(mount)
}

// checkStandardMount reports the options that differ from those of podinit's own mount.
func (r *bundleReader) checkStandardMount(at place, target string, options []place, readOnly bool) {
	underSys := strings.HasPrefix(target, "/sys")
	if readOnly != underSys {
		r.reject(at, "is not supported: /sys and its cgroups are read-only, and /proc and /dev are not", readOnly)
	}
	same := strings.Fields(
		"ro rw nosuid noexec nodev relatime strictatime newinstance ptmxmode=0666 mode=0620 gid=5 mode=755 mode=1777 size=65536k size=64m",
	)
	for _, option := range options {
		if text := r.literal(option); !slices.Contains(same, text) {
			r.reject(
				option,
				"the option "+strconv.Quote(text)+" is not supported on "+target+", which podinit mounts itself",
				strings.HasPrefix(text, "hidepid") || strings.HasPrefix(text, "subset"),
			)
		}
	}
}

func (r *bundleReader) readMountOption(at place, volume, mount *node) {
	name, value, _ := strings.Cut(r.literal(at), "=")
	tmpfs := volume.lookup("emptyDir")
	switch {
	case slices.Contains([]string{"ro", "rro", "rw"}, name):
		mount.set("readOnly", at.made(boolKind, strconv.FormatBool(name != "rw")))
	case slices.Contains(strings.Fields("bind rbind private rprivate defaults exec suid relatime strictatime noatime nodiratime"), name):
	case name == "nodev":
		// The device cgroup already allows only the devices that are in /dev.
	case name == "nosuid" && r.flag(r.config.field("process").field("noNewPrivileges")):
	case name == "nosuid":
		r.reject(at, "nosuid is not supported without `process.noNewPrivileges`, which does as much", true)
	case tmpfs != nil && name == "size":
		if unit := strings.ToUpper(strings.TrimLeft(value, "0123456789")); len(unit) == 1 && unit != "%" {
			value = value[:len(value)-1] + unit + "i"
		}
		tmpfs.value.set("sizeLimit", at.made(stringKind, value))
	case tmpfs != nil && name == "mode":
		tmpfs.value.set(name, at.made(stringKind, value))
	case tmpfs != nil && (name == "uid" || name == "gid"):
		tmpfs.value.set(name, at.made(numberKind, value))
	default:
		r.reject(
			at,
			"the option "+strconv.Quote(name)+" is not supported",
			!slices.Contains(strings.Fields("shared rshared slave rslave tmpcopyup dev"), name),
		)
	}
}
