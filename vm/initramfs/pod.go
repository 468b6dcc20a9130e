package initramfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
)

// podDir holds the manifests, unchanged, and what their relative paths name.
// So they are read as on a host, with the machine's own facts.
const podDir = "/pod"

// relativeMark leads back to the root. Put before a manifest's folder, it shows
// which paths of the loaded pod were written as relative ones.
const relativeMark = "/proc/self/root"

// A namedFile is a file or directory of the host that a manifest names.
type namedFile struct {
	owner, path string
	relative    bool
	// volume is set for a host path.
	volume *manifest.HostPath
}

// addPod packs manifests that load without error, and the files that they name.
func (b *builder) addPod(sources []manifest.Source, opts manifest.Options) error {
	marked := slices.Clone(sources)
	for i := range marked {
		marked[i].Dir = relativeMark + marked[i].Dir
	}
	opts.SkipFiles, opts.Warn = true, nil
	pod, _, err := loader.Load(marked, opts, extras.Readers())
	if err != nil {
		return err
	}
	files := namedFiles(pod, marked[0].Dir)
	var inside []string
	for _, source := range sources {
		inside = append(inside, source.Dir)
		if filepath.Base(source.File) == "config.json" {
			// A bundle's pod is named after its folder.
			inside = append(inside, filepath.Dir(source.Dir))
		}
	}
	for _, file := range files {
		if file.relative {
			inside = append(inside, file.path)
		}
	}
	top := commonFolder(inside)
	place := func(name string) string { return filepath.Join(podDir, strings.TrimPrefix(name, top)) }
	var errs []error
	for _, file := range files {
		target := file.path
		if file.relative {
			target = place(file.path)
		}
		if err := b.addNamed(file, target); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", file.owner, err))
		}
	}
	for _, source := range sources {
		name := place(filepath.Join(source.Dir, filepath.Base(source.File)))
		errs = append(errs, b.addText(name, string(source.Text), 0o600), b.set("manifest", name))
	}
	for _, app := range pod.Apps {
		if app.Image == "" && app.Rootfs == "" && len(app.Command) > 0 && !b.hasProgram(app.Command[0]) {
			b.warn(fmt.Errorf("app %q runs in the machine's own root, which has no %s; "+
				"give it an image or a rootfs, or use --add", app.Name, app.Command[0]))
		}
	}
	return errors.Join(errs...)
}

// hasProgram reports whether the machine's own root may have a program of that name.
func (b *builder) hasProgram(name string) bool {
	for _, dir := range []string{"/", "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"} {
		if path := filepath.Join(dir, name); b.archive.Has(path) || b.isMounted(path) {
			return true
		}
	}
	return false
}

// isMounted reports whether a path lies on a filesystem that the machine will mount.
func (b *builder) isMounted(name string) bool {
	dirs := append(b.settings.MountPoints(), "/dev", "/proc", "/sys")
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(name, dir) })
}

func within(name, dir string) bool { return dir == "/" || strings.HasPrefix(name+"/", dir+"/") }

func commonFolder(names []string) string {
	top := names[0]
	for _, name := range names {
		for !within(name, top) {
			top = filepath.Dir(top)
		}
	}
	return top
}

// namedFiles lists the files of a pod that was loaded with relativeMark before its folder, dir.
func namedFiles(pod *manifest.Pod, dir string) (files []namedFile) {
	add := func(owner, name string, volume *manifest.HostPath) {
		if rest, relative := strings.CutPrefix(name, relativeMark); name != "" {
			files = append(files, namedFile{owner, filepath.Join("/", rest), relative, volume})
		}
	}
	addProfile := func(owner string, profile *manifest.SeccompProfile) {
		if profile != nil {
			add(owner+"seccompProfile", profile.LocalhostProfile, nil)
		}
	}
	addProfile("", pod.SecurityContext.SeccompProfile)
	for _, app := range pod.Apps {
		owner := fmt.Sprintf("app %q: ", app.Name)
		add(owner+"rootfs", app.Rootfs, nil)
		addProfile(owner, app.SecurityContext.SeccompProfile)
		if bundle := app.WrittenBundle(); filepath.IsAbs(bundle) {
			add(owner+"bundle", filepath.Join(bundle, "config.json"), nil)
		} else if bundle != "" {
			add(owner+"bundle", filepath.Join(dir, bundle, "config.json"), nil)
		}
	}
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			add(fmt.Sprintf("volume %q", volume.Name), volume.HostPath.Path, volume.HostPath)
		}
	}
	return files
}

// addNamed packs a named file at target, unless the machine is to have its own.
func (b *builder) addNamed(file namedFile, target string) error {
	creates := file.volume != nil &&
		(file.volume.Type == manifest.DirectoryOrCreate || file.volume.Type == manifest.FileOrCreate)
	_, err := os.Stat(file.path)
	switch {
	case target == "/" || b.isMounted(target):
		return nil
	case file.volume != nil && !file.relative:
		// It is the machine's, and never a copy of this host's.
		if !creates && !b.archive.Has(target) && target != "/tmp" && target != "/run" {
			b.warn(fmt.Errorf("%s: the machine has no %s; mount a disk there, or use --add", file.owner, target))
		}
		return nil
	case creates && errors.Is(err, fs.ErrNotExist):
		return b.archive.Mkdir(filepath.Dir(target))
	case err != nil:
		return fmt.Errorf("%s: %w", file.path, errors.Unwrap(err))
	}
	return b.addTree(file.path, target)
}
