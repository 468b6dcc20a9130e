package manifest

import (
	"maps"
	"slices"
)

func (r *podReader) readVolumes(list place) {
	for i := range r.pod.Volumes {
		volume, at := &r.pod.Volumes[i], list.index(i)
		if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != "" &&
			(dir.Medium != Memory || dir.SizeLimit.Value() == 0) {
			if dir.SizeLimit.Value() > 0 && !r.doubtful(at.field("emptyDir"), "medium") {
				r.warnf(at.field("emptyDir").field("sizeLimit"), "is not enforced on disk; it is with `medium: Memory`")
			}
			dir.SizeLimit = ""
		}
		if volume.PersistentVolumeClaim != nil {
			r.readClaim(at, volume)
		}
		for _, source := range []string{"configMap", "secret", "downwardAPI", "projected"} {
			if r.isMap(at.field(source)) {
				volume.Files = r.readFiles(source, at.field(source))
			}
		}
	}
	r.warnOfUnboundVolumes()
}

func (r *podReader) mode(at place, fallback FileMode) FileMode {
	decodeInto(r.decoder, at, &fallback)
	return fallback
}

// readFiles lets a later file replace an earlier one of the same path, as the kubelet does.
func (r *podReader) readFiles(source string, at place) *Files {
	files, index := &Files{}, map[string]int{}
	defaultMode := r.mode(at.field("defaultMode"), defaultFileMode)
	add := func(item place, path, content string, secret bool) {
		if !r.copying(item, len(path)+len(content)) {
			return
		}
		file := File{
			Path:    path,
			Content: []byte(content),
			Mode:    r.mode(item.field("mode"), defaultMode),
			Secret:  secret,
			at:      item,
		}
		if i, replaced := index[path]; replaced {
			files.Items[i] = file
		} else {
			index[path], files.Items = len(files.Items), append(files.Items, file)
		}
	}
	if source != "projected" {
		name := at.field("name")
		if source == "secret" {
			name = at.field("secretName")
		}
		r.project(source, at, name, add)
		return files
	}
	for _, projection := range r.maps(at.field("sources")) {
		if len(projection.node.entries) > 0 {
			source, at := r.oneSource(projection, "configMap", "secret", "downwardAPI")
			r.project(source, at, at.field("name"), add)
		}
	}
	return files
}

func (r *podReader) project(source string, at, name place, add func(item place, path, content string, secret bool)) {
	if source == "" || r.exhausted() {
		return
	}
	items := r.maps(at.field("items"))
	path := func(item place) (path string) {
		decodeInto(r.decoder, item.field("path"), &path)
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
	optional := r.flag(at.field("optional"))
	o := r.require(name, kindOf(source), optional)
	if o == nil {
		return
	}
	for _, item := range items {
		if content, found := r.key(item.field("key"), o, true, optional); found {
			add(item, path(item), content, o.kind == "Secret")
		}
	}
	if len(items) == 0 {
		all := maps.Clone(o.data)
		maps.Copy(all, o.binaryData)
		for _, key := range slices.Sorted(maps.Keys(all)) {
			add(at, key, all[key], o.kind == "Secret")
		}
	}
}
