package commands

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
)

// A folderError says that an operand is a folder of manifests, which only some commands take.
type folderError struct{ name string }

func (e folderError) Error() string {
	return e.name + " is a directory, and has no config.json as an OCI bundle would; name the manifests in it"
}

func (folderError) Is(target error) bool { return target == loader.ErrApplication }

// An applicationError has what is wrong with files that hold an application, for a command that takes only one pod.
type applicationError struct{ manifest.Problems }

func (applicationError) Is(target error) bool { return target == loader.ErrApplication }
func (e applicationError) Unwrap() error      { return e.Problems }

// IsFolder reports whether an operand is a folder of manifests, and not a file or an OCI bundle.
func IsFolder(name string) bool {
	_, err := manifestFile(name)
	return errors.Is(err, loader.ErrApplication)
}

// Manifests are what operands stand for.
type Manifests struct {
	Sources []manifest.Source
	// Paths maps the name of each source that is a regular file to its absolute path.
	Paths map[string]string
	// Folders are the operands that are folders, as absolute paths.
	Folders []string
}

// ReadManifests reads the files that a request names, and those in its folders. The result has all that could be read.
func (s *Session) ReadManifests(r *ManifestRequest) (m *Manifests, errs error) {
	m = &Manifests{Paths: map[string]string{}}
	seen := map[string]bool{}
	for _, operand := range r.Files {
		names := []string{operand}
		if _, isCarried := s.carried.Manifests[operand]; !isCarried && IsFolder(operand) {
			folder, absErr := filepath.Abs(operand)
			var err error
			names, err = manifestsIn(operand, r.Recursive)
			m.Folders, errs = append(m.Folders, folder), errors.Join(errs, absErr, err)
		}
		for _, name := range names {
			source, err := s.readSource(name)
			path := filepath.Join(source.Dir, filepath.Base(source.File))
			if errs = errors.Join(errs, err); err != nil || seen[path] {
				continue
			}
			if _, isPipe := s.carried.Manifests[name]; !isPipe {
				m.Paths[source.File], seen[path] = path, true
			}
			m.Sources = append(m.Sources, source)
		}
	}
	return m, errs
}

// manifestsIn lists the manifests of a folder, by name. Like kubectl, it goes by their extensions. It leaves out
// hidden files and folders, such as an editor's or Git's.
func manifestsIn(folder string, recursive bool) (names []string, err error) {
	hasFolders := false
	// The slash has a link to the folder followed.
	err = filepath.WalkDir(folder+"/", func(name string, entry fs.DirEntry, err error) error {
		isHidden := err == nil && strings.HasPrefix(entry.Name(), ".")
		switch extension := strings.ToLower(filepath.Ext(name)); {
		case err != nil:
			return unreadable(name, err)
		case name == folder+"/":
		case entry.IsDir() && (isHidden || !recursive):
			hasFolders = hasFolders || !isHidden
			return fs.SkipDir
		case entry.IsDir(), isHidden, !slices.Contains([]string{".yaml", ".yml", ".json"}, extension):
		default:
			// A FIFO would block. A link that leads nowhere is for the reader to report.
			if info, err := os.Stat(name); err != nil || info.Mode().IsRegular() {
				names = append(names, name)
			}
		}
		return nil
	})
	switch {
	case err != nil || len(names) > 0:
		return names, err
	case hasFolders:
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file; -R also reads the folders in it", folder)
	default:
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file, and no config.json as an OCI bundle would", folder)
	}
}
