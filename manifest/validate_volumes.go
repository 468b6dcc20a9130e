package manifest

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// checkVolumes returns the names that the volumes define.
func (v *validator) checkVolumes() map[string]place {
	names := map[string]place{}
	for i, volume := range v.pod.Volumes {
		at := v.pod.at.field("volumes").index(i)
		v.claimName(names, at.field("name"), volume.Name)
		// As in Kubernetes, a volume with no source is an emptyDir.
		if volume.EmptyDir != nil {
			v.checkOneOf(at, "emptyDir", "hostPath")
			v.checkEmptyDir(at.field("emptyDir"), volume.EmptyDir)
		}
		if volume.HostPath != nil && volume.HostPath.Path == "" {
			v.errorf(at.field("hostPath").field("path"), "is required")
		}
	}
	return names
}

func (v *validator) checkEmptyDir(at place, dir *EmptyDir) {
	switch {
	case dir.SizeLimit == "":
	case dir.Medium != Memory && !v.unreadable[at.field("medium").path]:
		v.errorf(at.field("sizeLimit"), "cannot be enforced on disk; add `medium: Memory` or remove it")
	case dir.SizeLimit.Value() == 0:
		v.errorf(at.field("sizeLimit"), "must be more than 0")
	}
}

func (v *validator) checkMounts(a *App, volumes map[string]place) {
	taken := map[string]bool{}
	claim := func(at place, target string) {
		v.checkPathInApp(at, target)
		switch target = path.Clean(target); {
		case target == "/":
			v.errorf(at, "cannot be /; the app's root is set with `rootfs`")
		case slices.Contains([]string{"/dev", "/dev/null", "/dev/pts", "/dev/ptmx"}, target):
			v.errorf(at, "cannot replace %s, which podinit must be able to trust; mount single devices instead", target)
		case taken[target]:
			v.errorf(at, "something else is already mounted at %s", target)
		}
		taken[target] = true
	}
	if a.TerminationMessagePath != "" {
		claim(a.at.field("terminationMessagePath"), a.TerminationMessagePath)
	} else {
		taken["/dev/termination-log"] = true
	}
	for i, mount := range a.VolumeMounts {
		at := a.at.field("volumeMounts").index(i)
		if _, known := volumes[mount.Name]; !known && !v.unreadable["volumes"] && !v.full() {
			v.errorf(at.field("name"), "there is no volume %q%s", mount.Name, didYouMean(mount.Name, slices.Sorted(maps.Keys(volumes))))
		}
		claim(at.field("mountPath"), mount.MountPath)
		if path.IsAbs(mount.SubPath) || slices.Contains(strings.Split(mount.SubPath, "/"), "..") {
			v.errorf(at.field("subPath"), "must be a relative path without \"..\"")
		}
	}
}
