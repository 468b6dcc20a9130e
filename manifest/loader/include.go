package loader

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// maxIncluded bounds the files that one manifest includes.
const maxIncluded = 1000

// readIncludes reads the files that a native manifest's `include` matches into its Source, unless they were stored with it.
func readIncludes(in *format.Input) {
	at := in.Root.Field("include")
	if !at.Written() || in.Included != nil {
		return
	}
	f := in.Findings
	patterns := at.Items()
	if at.Node.Kind != document.List {
		patterns = []document.Place{at}
	}
	in.Included = []manifest.Source{}
	seen := []string{filepath.Join(in.Dir, filepath.Base(in.File))}
	for _, pattern := range patterns {
		for _, name := range match(f, pattern, in.Dir) {
			if slices.Contains(seen, name) {
				continue
			}
			seen = append(seen, name)
			if len(in.Included) == maxIncluded {
				f.Errorf(pattern, "matches more than %d files", maxIncluded)
				return
			}
			text, err := readRegular(name)
			if err != nil {
				f.Errorf(pattern, "cannot read %s: %v", name, err)
				continue
			}
			in.Included = append(in.Included, manifest.Source{File: name, Dir: filepath.Dir(name), Text: text})
		}
	}
}

// match lists a pattern's files by name. As in a shell, a wildcard passes over hidden ones. It passes over folders too.
func match(f *document.Findings, pattern document.Place, dir string) []string {
	const wildcards = `*?[\`
	text := pattern.Text()
	if pattern.Node.Kind != document.String || text == "" {
		f.Errorf(pattern, `expected a pattern of files such as "pod.d/*.yaml", got %s`, pattern.Node.Describe())
		return nil
	}
	manifest.CheckHostSidePath(f, pattern)
	if filepath.IsAbs(text) {
		dir = "/"
	}
	if !strings.ContainsAny(text, wildcards) {
		return []string{filepath.Join(dir, text)}
	}
	literalDir := dir
	for _, special := range []string{`\`, "*", "?", "["} {
		literalDir = strings.ReplaceAll(literalDir, special, `\`+special)
	}
	names, err := filepath.Glob(filepath.Join(literalDir, text))
	if err != nil {
		f.Errorf(pattern, "%q is not a pattern of files: %v", text, err)
	}
	// Glob takes a folder that it may not read for an empty one.
	if folder := filepath.Dir(text); len(names) == 0 && !strings.ContainsAny(folder, wildcards) {
		if _, err := os.ReadDir(filepath.Join(dir, folder)); errors.Is(err, fs.ErrPermission) {
			f.Errorf(pattern, "%v", err)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Stat(name)
		isHidden := strings.HasPrefix(filepath.Base(name), ".") && !strings.HasPrefix(filepath.Base(text), ".")
		return isHidden || err == nil && info.IsDir()
	})
}

func readRegular(name string) ([]byte, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	return manifest.Read(file)
}

// mergeIncludes adds the apps, groups and volumes of the included files to the manifest's tree. It reports whether
// all of them could be read, without which any check of the pod would mislead.
func mergeIncludes(f *document.Findings, in *format.Input) (whole bool) {
	in.Root.Node.Remove("include")
	whole = len(in.Findings.Errors) == 0
	for _, source := range in.Included {
		own := &document.Findings{File: source.File}
		root := document.ParseSettings(own, source.Text, manifest.FileLimits())
		if root.Written() {
			mergeFile(document.NewDecoder(own), in.Root, root, source.Dir)
		}
		f.Add(own)
		whole = whole && len(own.Errors) == 0
	}
	return whole
}

// mergeFile appends the lists of an included file to the pod's. Each item keeps its place in its own file.
func mergeFile(d *document.Decoder, pod, file document.Place, dir string) {
	lists := []string{"apps", "groups", "volumes"}
	for _, e := range d.Entries(file) {
		list := file.Enter(e)
		switch {
		case !slices.Contains(lists, e.Key):
			d.Errorf(document.KeyPlace(file, e), "an included file has only `apps`, `groups` and `volumes`%s",
				document.DidYouMean(e.Key, lists))
		case list.Written() && d.Expect(list, document.List, "a list"):
			if !pod.Field(e.Key).Written() {
				pod.Node.Set(e.Key, list.Made(document.List, ""))
			}
			for _, item := range list.Items() {
				anchorPaths(item, dir)
				pod.Field(e.Key).Node.Push(item.Pinned())
			}
		}
	}
}

// anchorPaths makes the relative paths of an app, a group or a volume start at the folder of their own file.
func anchorPaths(item document.Place, dir string) {
	envFile := item.Field("envFile")
	paths := []document.Place{
		item.Field("rootfs"),
		item.Field("bundle"),
		item.Field("hostPath").Field("path"),
		item.Field("securityContext").Field("seccompProfile").Field("localhostProfile"),
	}
	for _, file := range append(envFile.Items(), envFile) {
		paths = append(paths, file, file.Field("path"))
	}
	for _, path := range paths {
		text := path.Text()
		if text != "" && path.Node.Kind == document.String && text[0] != '/' && text[0] != '~' {
			path.Node.Text = filepath.Join(dir, text)
		}
	}
	for _, member := range item.Field("members").Items() {
		anchorPaths(member, dir)
	}
}
