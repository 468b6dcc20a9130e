package kubernetes

import (
	"maps"
	"slices"

	"podinit/internal/document"
	"podinit/manifest"
)

// readVolumes resolves the sources that only Kubernetes has to native ones.
func (r *PodReader) readVolumes(list document.Place) {
	for i := range r.Result.Volumes {
		volume, at := &r.Result.Volumes[i], list.Index(i)
		dir := volume.EmptyDir
		if dir != nil && dir.SizeLimit != "" && (dir.Medium != manifest.Memory || dir.SizeLimit.Value() == 0) {
			if dir.SizeLimit.Value() > 0 && !r.Doubtful(at.Field("emptyDir"), "medium") {
				r.Warnf(at.Field("emptyDir").Field("sizeLimit"), "is not enforced on disk; it is with `medium: Memory`")
			}
			dir.SizeLimit = ""
		}
		if volume.PersistentVolumeClaim != nil {
			r.readClaim(at, volume)
		}
		for _, source := range []string{"configMap", "secret", "downwardAPI", "projected"} {
			if r.IsMap(at.Field(source)) {
				volume.Files = r.readFiles(source, at.Field(source))
			}
		}
	}
	r.warnOfUnboundVolumes()
}

func (r *PodReader) mode(at document.Place, fallback manifest.FileMode) manifest.FileMode {
	r.Decode(at, &fallback)
	return fallback
}

// readFiles lets a later file replace an earlier one of the same path, as the kubelet does.
func (r *PodReader) readFiles(source string, at document.Place) *manifest.Files {
	files, index := &manifest.Files{}, map[string]int{}
	defaultMode := r.mode(at.Field("defaultMode"), manifest.DefaultFileMode)
	add := func(item document.Place, path, content string, secret bool) {
		if !r.copying(item, len(path)+len(content)) {
			return
		}
		file := manifest.File{
			Path:    path,
			Content: []byte(content),
			Mode:    r.mode(item.Field("mode"), defaultMode),
			Secret:  secret,
		}.WrittenAt(item)
		if i, replaced := index[path]; replaced {
			files.Items[i] = file
		} else {
			index[path], files.Items = len(files.Items), append(files.Items, file)
		}
	}
	if source != "projected" {
		name := at.Field("name")
		if source == "secret" {
			name = at.Field("secretName")
		}
		r.project(source, at, name, add)
		return files
	}
	for _, projection := range r.Maps(at.Field("sources")) {
		if len(projection.Node.Entries) > 0 {
			source, at := r.oneSource(projection, "configMap", "secret", "downwardAPI")
			r.project(source, at, at.Field("name"), add)
		}
	}
	return files
}

// An addFile adds a file to a volume. Messages about the file point at the item.
type addFile func(item document.Place, path, content string, secret bool)

// project adds the files of one source: a ConfigMap, a Secret or the downward API.
func (r *PodReader) project(source string, at, name document.Place, add addFile) {
	if source == "" || r.exhausted() {
		return
	}
	items := r.Maps(at.Field("items"))
	path := func(item document.Place) (path string) {
		r.Decode(item.Field("path"), &path)
		return path
	}
	if source == "downwardAPI" {
		for _, item := range items {
			switch kind, ref := r.oneSource(item, "fieldRef", "resourceFieldRef"); {
			case r.exhausted():
			case kind == "fieldRef":
				add(item, path(item), r.podField(ref, true), false)
			case kind == "resourceFieldRef":
				add(item, path(item), r.resourceField(ref, nil), false)
			}
		}
		return
	}
	optional := r.OptionalBool(at.Field("optional"))
	o := r.require(name, kindOf(source), optional)
	if o == nil {
		return
	}
	for _, item := range items {
		if content, found := r.key(item.Field("key"), o, true, optional); found {
			add(item, path(item), content, o.Kind == "Secret")
		}
	}
	if len(items) == 0 {
		all := maps.Clone(o.data)
		maps.Copy(all, o.binaryData)
		for _, key := range slices.Sorted(maps.Keys(all)) {
			add(at, key, all[key], o.Kind == "Secret")
		}
	}
}
