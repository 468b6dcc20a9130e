package manifest

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"podinit/internal/document"
)

// checkVolumes checks the pod's volumes, and returns the names that they define.
func (v *validator) checkVolumes() map[string]document.Place {
	names := map[string]document.Place{}
	for i, volume := range v.pod.Volumes {
		at := v.pod.at.Field("volumes").Index(i)
		v.claimName(names, at.Field("name"), volume.Name)
		// As in Kubernetes, a volume with no source is an emptyDir.
		v.AtMostOneOf(at, "emptyDir", "hostPath", "files", "persistentVolumeClaim", "configMap", "secret",
			"downwardAPI", "projected")
		if volume.EmptyDir != nil {
			v.checkEmptyDir(at.Field("emptyDir"), volume.EmptyDir)
		}
		if volume.Files != nil {
			v.checkVolumeFiles(volume.Files.Items)
		}
		if source := at.Field("persistentVolumeClaim"); source.Node != nil {
			v.checkClaimName(source.Field("claimName"), cmp.Or(volume.PersistentVolumeClaim, &Claim{}).ClaimName)
		}
		lacksPath := volume.HostPath == nil || volume.HostPath.Path == ""
		if source := at.Field("hostPath"); source.Node != nil && lacksPath && volume.EmptyDir == nil {
			v.Errorf(source.Field("path"), "is required")
		} else {
			CheckHostSidePath(v.Findings, source.Field("path"))
		}
	}
	return names
}

func (v *validator) checkClaimName(at document.Place, name string) {
	if name == "" {
		v.Errorf(at, "is required")
	} else if !IsDomainName(name) {
		v.Errorf(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", name)
	}
}

// checkVolumeFiles keeps each file inside the volume and out of the others' way.
func (v *validator) checkVolumeFiles(files []File) {
	const longestName, longestPath = 255, 4096
	isTooLong := func(part string) bool { return len(part) > longestName }
	isFile := map[string]bool{}
	for _, file := range files {
		at, name := file.at.Field("path"), path.Clean(file.Path)
		parts := strings.Split(file.Path, "/")
		_, taken := isFile[name]
		switch {
		case file.Path == "":
			v.Errorf(at, "is required")
			continue
		case path.IsAbs(name) || name == "." || slices.Contains(parts, ".."):
			v.Errorf(at, "%q must be a file's relative path without \"..\"", file.Path)
			continue
		case len(name) > longestPath || slices.ContainsFunc(parts, isTooLong):
			v.Errorf(at, "is too long for a file's path")
			continue
		}
		for dir := path.Dir(name); dir != "." && !taken; dir = path.Dir(dir) {
			taken, isFile[dir] = isFile[dir], false
		}
		isFile[name] = true
		if taken {
			v.Errorf(at, "%q collides with another file of the volume", file.Path)
		}
	}
}

func (v *validator) checkEmptyDir(at document.Place, dir *EmptyDir) {
	switch {
	case dir.SizeLimit == "":
	case dir.Medium != Memory && !v.Doubtful(at, "medium"):
		v.Errorf(at.Field("sizeLimit"), "cannot be enforced on disk; add `medium: Memory` or remove it")
	case dir.SizeLimit.Value() == 0:
		v.Errorf(at.Field("sizeLimit"), "must be more than 0; leave it out for no limit")
	default:
		v.checkSize(at.Field("sizeLimit"), dir.SizeLimit)
	}
}

// checkMounts demands that each of an app's mounts name a volume and have a safe path of its own.
func (v *validator) checkMounts(a *App, volumes map[string]document.Place) {
	taken := map[string]bool{}
	claim := func(at document.Place, target string) {
		if !v.checkPathInApp(at, target) {
			return
		}
		target = path.Clean(target)
		switch {
		case target == "/":
			v.Errorf(at, "cannot be /; the app's root is set with `rootfs`")
		case slices.Contains([]string{"/dev", "/dev/null", "/dev/pts", "/dev/ptmx"}, target):
			v.Errorf(at,
				"cannot replace %s, which podinit must be able to trust; mount each device at a path of its own",
				target)
		case taken[target]:
			v.Errorf(at, "something else is already mounted at %s", target)
		}
		taken[target] = true
	}
	if a.TerminationMessagePath != "" {
		claim(a.at.Field("terminationMessagePath"), a.TerminationMessagePath)
	} else {
		taken["/dev/termination-log"] = true
	}
	for i, mount := range a.VolumeMounts {
		at := a.at.Field("volumeMounts").Index(i)
		_, known := volumes[mount.Name]
		_, someUnnamed := volumes[""]
		if mount.Name == "" {
			v.Errorf(at.Field("name"), "is required: the name of one of the pod's `volumes`")
		} else if !known && !someUnnamed && !v.Doubtful(v.pod.at, "volumes") && !v.Full() {
			advice := cmp.Or(document.DidYouMean(mount.Name, slices.Sorted(maps.Keys(volumes))),
				"; declare it in the pod's `volumes`")
			v.Errorf(at.Field("name"), "there is no volume %q%s", mount.Name, advice)
		}
		claim(at.Field("mountPath"), mount.MountPath)
		warnOfVariable(v.Findings, at.Field("subPath"))
		if path.IsAbs(mount.SubPath) || slices.Contains(strings.Split(mount.SubPath, "/"), "..") {
			v.Errorf(at.FirstOf("subPath", "subPathExpr"), "must be a relative path without \"..\"")
		}
	}
}
