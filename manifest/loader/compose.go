package loader

import (
	"bytes"
	"path/filepath"
	"slices"

	"podinit/manifest"
)

// ComposeNames returns the names of a Compose project's file and of its override, as Compose prefers them.
func ComposeNames() (files, overrides []string) {
	files = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	overrides = []string{
		"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml",
	}
	return files, overrides
}

// IsCompose reports whether a source is a Compose file. It goes by the keys and, if they do not tell, by the name.
func IsCompose(source manifest.Source) bool {
	if file, err := source.Parse(); err == nil && len(file.Documents) > 0 {
		switch root := file.Documents[0]; {
		case root.Has("apps", "groups", "kind", "apiVersion", "acKind", "ociVersion"):
			return false
		case root.Has("services"):
			return true
		}
	} else if bytes.HasPrefix(source.Text, []byte("services:")) || bytes.Contains(source.Text, []byte("\nservices:")) {
		// Only Compose has tags such as !reset.
		return true
	}
	files, overrides := ComposeNames()
	return slices.Contains(slices.Concat(files, overrides), filepath.Base(source.File))
}
