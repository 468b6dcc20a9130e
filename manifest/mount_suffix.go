package manifest

import (
	"slices"
	"strings"

	"podinit/internal/document"
)

// takeOffMountSuffixes reads the options that podman's users write after a
// mountPath, as in "/data:Z". Left on, they would put the volume at a path that
// the app never uses, and what it saved would be lost. Any other colon is part of the path.
func (p *Pod) takeOffMountSuffixes(f *document.Findings) {
	// podinit labels the volumes of an app that has seLinuxOptions, and never a hostPath, whatever z or Z say.
	harmless := []string{"z", "Z", "rw", "ro", "bind", "rbind", "private", "rprivate"}
	unsupported := []string{
		"U", "O", "copy", "nocopy", "dev", "nodev", "exec", "noexec", "suid", "nosuid", "idmap",
		"shared", "rshared", "slave", "rslave", "unbindable", "runbindable", "cached", "delegated", "consistent",
	}
	isPartOfPath := func(word string) bool {
		return !slices.Contains(harmless, word) && !slices.Contains(unsupported, word)
	}
	for _, app := range p.Apps {
		for i := range app.VolumeMounts {
			mount := &app.VolumeMounts[i]
			colon := strings.LastIndexByte(mount.MountPath, ':')
			options := strings.Split(mount.MountPath[colon+1:], ",")
			if colon < 1 || slices.ContainsFunc(options, isPartOfPath) {
				continue
			}
			mount.MountPath = mount.MountPath[:colon]
			mount.ReadOnly = mount.ReadOnly || slices.Contains(options, "ro")
			for _, option := range options {
				if slices.Contains(unsupported, option) {
					f.Errorf(app.at.Field("volumeMounts").Index(i).Field("mountPath"),
						"the mount option %s is not supported; remove it", option)
				}
			}
		}
	}
}
