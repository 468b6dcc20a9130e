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
	"podinit/vm/delivery"
)

// relativeMark leads back to the root. Put before a manifest's folder, it shows
// which paths of the loaded pod were written as relative ones.
const relativeMark = "/proc/self/root"

// resolvedCompose is the one file that stands for a Compose project in a machine.
const resolvedCompose = "compose.resolved.yaml"

// A namedFile is a file or directory of the host that a manifest names.
type namedFile struct {
	owner, path string
	relative    bool
	// volume is set for a host path.
	volume *manifest.HostPath
	// isEnvFile is set for a file that an app may write before another reads it.
	isEnvFile, isIncluded bool
}

// addManifests packs manifests that load without error, and the files that they name.
// It returns the machine's operands.
func (b *builder) addManifests(m *Manifests, l layout) (operands []string, err error) {
	marked, err := m.load(relativeMark)
	if err != nil {
		return nil, err
	}
	files := namedFiles(marked)
	inside := slices.Clone(m.Folders)
	for _, source := range m.Sources {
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
	top, err := l.top(m.Sources[0].Dir, inside)
	if err != nil {
		return nil, err
	}
	place := func(name string) string { return filepath.Join(delivery.Dir, strings.TrimPrefix(name, top)) }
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
	sources := m.Sources
	if marked.project != nil {
		move := func(text string) string {
			if rest, isPath := strings.CutPrefix(text, relativeMark+"/"); isPath {
				return place("/" + rest)
			}
			return text
		}
		sources = []manifest.Source{{File: resolvedCompose, Dir: sources[0].Dir, Text: marked.project.Render(move)}}
	}
	for _, folder := range m.Folders {
		operands = append(operands, place(folder))
	}
	for _, source := range sources {
		name := place(filepath.Join(source.Dir, filepath.Base(source.File)))
		errs = append(errs, b.addText(name, string(source.Text), 0o600))
		b.manifests[name] = false
		b.listing.Folders = append(b.listing.Folders, inDir(filepath.Dir(name)))
		reads := func(folder string) bool { return source.Dir == folder || m.Recursive && within(source.Dir, folder) }
		if !slices.ContainsFunc(m.Folders, reads) {
			operands = append(operands, name)
		}
	}
	return operands, errors.Join(errs...)
}

// inDir makes one of the machine's paths relative to delivery.Dir.
func inDir(name string) delivery.Path {
	relative, _ := filepath.Rel(delivery.Dir, name)
	return delivery.Path(relative)
}

// warnOfMissingPrograms is for the apps that have no root of their own.
func (b *builder) warnOfMissingPrograms(apps []*manifest.App) {
	for _, app := range apps {
		if app.Image == "" && app.Rootfs == "" && len(app.Command) > 0 && !b.hasProgram(app.Command[0]) {
			b.warn(fmt.Errorf("app %q runs in the machine's own root, which has no %s; "+
				"give it an image or a rootfs, or use --add", app.Name, app.Command[0]))
		}
	}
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

// namedFiles lists the files of manifests that were loaded with relativeMark.
func namedFiles(l loaded) (files []namedFile) {
	add := func(owner, name string, file namedFile) {
		if rest, relative := strings.CutPrefix(name, relativeMark); name != "" {
			file.owner, file.path, file.relative = owner, filepath.Join("/", rest), relative
			files = append(files, file)
		}
	}
	addProfile := func(owner string, profile *manifest.SeccompProfile) {
		if profile != nil {
			add(owner+"seccompProfile", profile.LocalhostProfile, namedFile{})
		}
	}
	for _, source := range l.sources {
		for _, included := range source.Included {
			add("include", included.File, namedFile{isIncluded: true})
		}
	}
	for _, pod := range l.pods {
		addProfile("", pod.SecurityContext.SeccompProfile)
		for _, app := range pod.Apps {
			owner := fmt.Sprintf("app %q: ", app.Name)
			add(owner+"rootfs", app.Rootfs, namedFile{})
			addProfile(owner, app.SecurityContext.SeccompProfile)
			if bundle := app.WrittenBundle(); filepath.IsAbs(bundle) {
				add(owner+"bundle", filepath.Join(bundle, "config.json"), namedFile{})
			} else if bundle != "" {
				add(owner+"bundle", filepath.Join(l.folderOf(pod), bundle, "config.json"), namedFile{})
			}
			for _, file := range app.EnvFile {
				if mount, _ := app.MountOf(file.Path); mount < 0 {
					add(owner+"envFile", file.Path, namedFile{isEnvFile: true})
				}
			}
		}
		for _, volume := range pod.Volumes {
			if volume.HostPath != nil {
				add(fmt.Sprintf("volume %q", volume.Name), volume.HostPath.Path, namedFile{volume: volume.HostPath})
			}
		}
	}
	return files
}

// folderOf returns that of the manifest in which a pod is written.
func (l loaded) folderOf(pod *manifest.Pod) string {
	i := slices.IndexFunc(l.sources, func(source manifest.Source) bool { return source.File == pod.At().File() })
	return l.sources[max(i, 0)].Dir
}

// addNamed packs a named file at target, unless the machine is to have its own.
func (b *builder) addNamed(file namedFile, target string) error {
	creates := file.volume != nil &&
		(file.volume.Type == manifest.DirectoryOrCreate || file.volume.Type == manifest.FileOrCreate)
	_, err := os.Stat(file.path)
	switch {
	case target == "/" || b.isMounted(target) || b.isForRunningMachine && !file.relative:
		return nil
	case (file.volume != nil || file.isEnvFile) && !file.relative:
		// It is the machine's, and never a copy of this host's.
		if !creates && !b.archive.Has(target) && target != "/tmp" && target != "/run" {
			b.warn(fmt.Errorf("%s: the machine has no %s; mount a disk there, or use --add", file.owner, target))
		}
		return nil
	case (creates || file.isEnvFile) && errors.Is(err, fs.ErrNotExist):
		return b.archive.Mkdir(filepath.Dir(target))
	case err != nil:
		return fmt.Errorf("%s: %w", file.path, errors.Unwrap(err))
	case file.isIncluded:
		b.manifests[target] = true
	case file.relative:
		b.listing.Trees = append(b.listing.Trees, inDir(target))
	}
	return b.addTree(file.path, target)
}
