// Package diff tells how two manifests of one pod differ, and names the fields. It never shows a value,
// since that may be a secret.
package diff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"podinit/manifest"
)

// Pod is how one pod differs from another.
type Pod struct {
	// Shared names the fields that differ and that all apps live in, such as the hostname.
	Shared []string
	// Settings names the pod's own fields that differ and need no restart, such as its exitPolicy.
	Settings []string
	// Apps gives the fields that differ, for each app that both pods have.
	Apps map[string]string
	// Volumes names those that both pods have, and that differ.
	Volumes []string
}

// isSetting reports whether only the policy or the status reads a field of the pod. An app that takes a
// default or a variable from one differs by itself.
func isSetting(field string) bool {
	return slices.Contains([]string{
		"version", "labels", "annotations", "exitPolicy", "execPolicy", "restartPolicy", "maxRestarts",
		"withinSeconds", "backoff", "terminationGracePeriodSeconds", "activeDeadlineSeconds", "groups", "onEvent",
	}, field)
}

// Compare takes two loaded pods.
func Compare(from, to *manifest.Pod) Pod {
	d := Pod{Apps: map[string]string{}}
	before, after := object(encode(withoutParts(from))), object(encode(withoutParts(to)))
	for _, field := range keysOf(before, after) {
		fields := compare(field, before[field], after[field])
		if isSetting(field) {
			d.Settings = append(d.Settings, fields...)
		} else {
			d.Shared = append(d.Shared, fields...)
		}
	}
	volumes := d.compareVolumes(from, to)
	for _, app := range to.Apps {
		i := slices.IndexFunc(from.Apps, func(a *manifest.App) bool { return a.Name == app.Name })
		if i < 0 {
			continue
		}
		fields := compareApps(from.Apps[i], app)
		for _, m := range app.VolumeMounts {
			fields = append(fields, volumes[m.Name]...)
		}
		if len(fields) > 0 {
			d.Apps[app.Name] = Summary(fields)
		}
	}
	if !slices.Equal(orderAmong(from, to), orderAmong(to, from)) {
		d.Settings = append(d.Settings, "the order of the apps")
	}
	return d
}

// withoutParts leaves out what is compared by itself, and what the manifest does not decide.
func withoutParts(pod *manifest.Pod) *manifest.Pod {
	rest := *pod
	rest.Apps, rest.Volumes, rest.UID, rest.Engine = nil, nil, "", nil
	return &rest
}

// orderAmong lists the names of a pod's apps that the other has too.
func orderAmong(pod, other *manifest.Pod) (names []string) {
	for _, app := range pod.Apps {
		if slices.ContainsFunc(other.Apps, func(a *manifest.App) bool { return a.Name == app.Name }) {
			names = append(names, app.Name)
		}
	}
	return names
}

// compareVolumes returns the fields that differ, by the volume's name.
func (d *Pod) compareVolumes(from, to *manifest.Pod) map[string][]string {
	differing := map[string][]string{}
	for _, volume := range to.Volumes {
		name := "volumes." + volume.Name
		i := slices.IndexFunc(from.Volumes, func(v manifest.Volume) bool { return v.Name == volume.Name })
		if i < 0 {
			d.Settings = append(d.Settings, name)
			continue
		}
		fields := compare(name, encode(&from.Volumes[i]), encode(&volume))
		if len(fields) == 0 {
			continue
		}
		d.Volumes, differing[volume.Name] = append(d.Volumes, volume.Name), fields
		if mounted, _ := to.Mounts(volume.Name); !mounted {
			d.Settings = append(d.Settings, name)
		}
	}
	for _, volume := range from.Volumes {
		if !slices.ContainsFunc(to.Volumes, func(v manifest.Volume) bool { return v.Name == volume.Name }) {
			d.Settings = append(d.Settings, "volumes."+volume.Name)
		}
	}
	// An app that mounts a volume which has come or gone says so itself.
	d.Settings = slices.DeleteFunc(d.Settings, func(field string) bool {
		name, isVolume := strings.CutPrefix(field, "volumes.")
		before, _ := from.Mounts(name)
		after, _ := to.Mounts(name)
		return isVolume && before != after
	})
	return differing
}

func compareApps(from, to *manifest.App) []string {
	fields := compare("", encode(from), encode(to))
	// That is only the table of timeZone's offsets, from the time of the loading on.
	fields = slices.DeleteFunc(fields, func(field string) bool { return field == "zone" })
	// All that an image brings along is one change.
	isOfImage := func(field string) bool { return field == "image" || strings.HasPrefix(field, "resolved") }
	if slices.ContainsFunc(fields, isOfImage) {
		fields = append([]string{"image"}, slices.DeleteFunc(fields, isOfImage)...)
	}
	return fields
}

// Summary joins the first few fields.
func Summary(fields []string) string {
	const most = 4
	if len(fields) > most {
		return strings.Join(fields[:most-1], ", ") + " and " + strconv.Itoa(len(fields)-most+1) + " more"
	}
	return strings.Join(fields, ", ")
}

func encode[T *manifest.Pod | *manifest.App | *manifest.Volume](value T) json.RawMessage {
	// The model has no value that cannot be encoded.
	text, _ := json.Marshal(value)
	return text
}

// compare names the fields below path that differ. An entry of a list goes by its name or path, if it has one.
func compare(path string, from, to json.RawMessage) (fields []string) {
	if bytes.Equal(from, to) {
		return nil
	}
	before, after := members(from), members(to)
	// A list that is missing is an empty one, but an object that comes or goes is one change.
	isList := bytes.HasPrefix(from, []byte("[")) || bytes.HasPrefix(to, []byte("["))
	descends := (before != nil || from == nil && isList) && (after != nil || to == nil && isList)
	// So is a variable or a file.
	if descends && (isList || after["value"] == nil && after["content"] == nil) {
		for _, key := range keysOf(before, after) {
			fields = append(fields, compare(strings.TrimPrefix(path+"."+key, "."), before[key], after[key])...)
		}
	}
	if len(fields) == 0 {
		return []string{path}
	}
	return fields
}

// members gives those of an object, or of a list whose entries have distinct names. It is nil for anything else.
func members(text json.RawMessage) map[string]json.RawMessage {
	if all := object(text); all != nil {
		return all
	}
	var list []json.RawMessage
	if json.Unmarshal(text, &list) != nil {
		return nil
	}
	named := map[string]json.RawMessage{}
	for _, entry := range list {
		var id struct{ Name, Path, MountPath string }
		_ = json.Unmarshal(entry, &id)
		key := cmp.Or(id.MountPath, id.Name, id.Path)
		if key == "" || named[key] != nil {
			return nil
		}
		named[key] = entry
	}
	return named
}

func object(text json.RawMessage) (all map[string]json.RawMessage) {
	if json.Unmarshal(text, &all) != nil {
		return nil
	}
	return all
}

func keysOf(a, b map[string]json.RawMessage) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	slices.Sort(keys)
	return slices.Compact(keys)
}
