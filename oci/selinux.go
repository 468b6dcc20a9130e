package oci

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strings"

	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
)

// SELinux is what a pod's labels are made of. It is zero unless an app has seLinuxOptions.
type SELinux struct {
	// Process and File are the policy's labels for containers, without a level.
	Process, File string
	// Image is the label of images' layers, which containers of any level may read.
	Image string
	// Level is that of the apps that state none.
	Level string
	// Shared is the label of the files that all of the pod's apps have.
	Shared string
}

// openLevel has no category, so an app of any level may use a file that has it.
const openLevel = "s0"

// isLabelled is false for a privileged app, which keeps podinit's own label, as it would keep containerd's.
func isLabelled(app *manifest.App) bool {
	return app.SecurityContext.SELinuxOptions.Confines() && !app.SecurityContext.Privileged
}

// findSELinux reads the host's policy, and refuses a pod whose labels it would not enforce.
func findSELinux(pod *manifest.Pod, engine Engine) (s SELinux, err error) {
	first := slices.IndexFunc(pod.Apps, isLabelled)
	switch {
	case first < 0:
		return s, nil
	case !task.HasSELinux():
		err = errors.New("this host has no SELinux policy; remove the field")
	case engine != Fast:
		err = errors.New("they need --engine fast")
	}
	if err != nil {
		return s, fmt.Errorf("app %q: seLinuxOptions: %w", pod.Apps[first].Name, err)
	}
	contexts := "/etc/selinux/" + settingIn("/etc/selinux/config", "SELINUXTYPE") + "/contexts/lxc_contexts"
	s.Process = cmp.Or(withoutLevel(settingIn(contexts, "process")), "system_u:system_r:container_t")
	s.File = cmp.Or(withoutLevel(settingIn(contexts, "file")), "system_u:object_r:container_file_t")
	s.Image = cmp.Or(settingIn(contexts, "ro_file"), "system_u:object_r:container_ro_file_t:"+openLevel)
	s.Level = levelOf(pod.Identity().Key())
	s.Shared = s.File + ":" + s.commonLevel(pod)
	return s, nil
}

// settingIn returns a value from a file of NAME=VALUE lines, or "".
func settingIn(file, name string) string {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == name {
			return strings.Trim(value, "\" \t\r\n")
		}
	}
	return ""
}

func withoutLevel(label string) string {
	parts := strings.Split(label, ":")
	if len(parts) < 3 {
		return ""
	}
	return strings.Join(parts[:3], ":")
}

// levelOf gives a pod two of the 1,024 categories. They follow from its name, so they outlast a restart.
func levelOf(key string) string {
	const categories = 1024
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key))
	one := hash.Sum32() % categories
	other := (one + 1 + hash.Sum32()/categories%(categories-1)) % categories
	return fmt.Sprintf("%s:c%d,c%d", openLevel, min(one, other), max(one, other))
}

// commonLevel is the level of the pod's labelled apps, or the open one if they differ.
func (s *SELinux) commonLevel(pod *manifest.Pod) (common string) {
	for _, app := range pod.Apps {
		if !isLabelled(app) {
			continue
		}
		level := cmp.Or(app.SecurityContext.SELinuxOptions.Level, s.Level)
		if common != "" && common != level {
			return openLevel
		}
		common = level
	}
	return common
}

// suits reports whether the apps of a new manifest could use the files that the pod has.
func (s *SELinux) suits(pod *manifest.Pod) bool {
	level := s.commonLevel(pod)
	return !slices.ContainsFunc(pod.Apps, isLabelled) || s.Shared == s.File+":"+level || s.Shared == s.File+":"+openLevel
}

// labelsOf returns the labels of an app's processes and of its own files. Both are empty for an app that has none.
func (s *SELinux) labelsOf(app *manifest.App) (process, file string) {
	if !isLabelled(app) {
		return "", ""
	}
	own, base := app.SecurityContext.SELinuxOptions, strings.Split(s.Process, ":")
	level := cmp.Or(own.Level, s.Level)
	parts := []string{cmp.Or(own.User, base[0]), cmp.Or(own.Role, base[1]), cmp.Or(own.Type, base[2]), level}
	return strings.Join(parts, ":"), s.File + ":" + level
}

// labelImages lets the labelled apps map their images' files. For that the kernel asks the layer's own label, and
// not only the overlay's.
func (s *SELinux) labelImages(pod *manifest.Pod, interrupted func() error) error {
	for _, app := range pod.Apps {
		if !isLabelled(app) || app.Rootfs != "" {
			continue
		}
		for _, layer := range layersOf(app) {
			if err := mount.Relabel(layer, s.Image, interrupted); err != nil {
				return fmt.Errorf("app %q: its image: %w", app.Name, err)
			}
		}
	}
	return nil
}

// claimLabel is for a claim, which replicas and later pods may share. It has categories only if they were stated.
func (s *SELinux) claimLabel() string {
	if s.Shared != "" && s.Shared == s.File+":"+s.Level {
		return s.File + ":" + openLevel
	}
	return s.Shared
}

// fileLabel is that of the app's root and its other filesystems, or "".
func (a *App) fileLabel() string {
	_, file := a.pod.host.SELinux.labelsOf(a.spec)
	return file
}

// sharedOptions adds the pod's label to the options of a tmpfs that is for all its apps.
func (p *Pod) sharedOptions(options string) string {
	return mount.WithLabel(options, p.host.SELinux.Shared)
}
