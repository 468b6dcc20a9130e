package workloads

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
)

// Differences names what makes the revision's pods differ from those of an earlier one: fields of its manifest and
// of the objects that it uses, flags and images. It gives no values, which may be secret.
func (r *Revision) Differences(earlier *Revision) (fields []string) {
	if r.self != nil && earlier.self != nil {
		fields = r.writtenDifferences(earlier)
	}
	fields = append(fields, ChangedFlags(r.Template.Flags, earlier.Template.Flags)...)
	for _, name := range slices.Sorted(maps.Keys(r.Template.Images)) {
		now, before := r.Template.Images[name], earlier.Template.Images[name]
		if before != nil && (now.ID != before.ID || !slices.Equal(now.Layers, before.Layers)) {
			fields = append(fields, "the content of image "+name)
		}
	}
	if len(fields) == 0 {
		return ChangedFields("", r.Sample, earlier.Sample)
	}
	return fields
}

func (r *Revision) writtenDifferences(earlier *Revision) (fields []string) {
	for _, part := range []func(document.Place) document.Place{podTemplateOf, specAnnotationOf} {
		now, before := part(r.self.At), part(earlier.self.At)
		fields = append(fields, changedNodes(now.Path(), now.Node, before.Node)...)
	}
	for _, o := range r.sources {
		i := slices.IndexFunc(earlier.sources, func(other *kubernetes.Object) bool { return other.String() == o.String() })
		name := strings.ToLower(o.Kind) + "/" + o.Name()
		if i < 0 {
			fields = append(fields, name)
			continue
		}
		for _, key := range []string{"data", "stringData", "binaryData", "spec"} {
			now, before := o.At.Field(key), earlier.sources[i].At.Field(key)
			fields = append(fields, changedNodes(name+" "+key, now.Node, before.Node)...)
		}
	}
	return fields
}

func podTemplateOf(workload document.Place) document.Place {
	return workload.Field("spec").FirstOf("template", "jobTemplate")
}

func specAnnotationOf(workload document.Place) document.Place {
	return workload.Field("metadata").Field("annotations").Field(manifest.SpecAnnotation)
}

// OwnDigest identifies what the workload's own manifest and the flags say of its pods, whatever the objects that it
// uses and its images hold. It is empty for a workload of another format.
func (r *Revision) OwnDigest() string {
	if r.self == nil {
		return ""
	}
	// Encoding the decoded values puts their keys in order.
	text, _ := json.Marshal([]any{
		decoded(podTemplateOf(r.self.At).Node), decoded(specAnnotationOf(r.self.At).Node), r.Template.Flags,
	})
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

func changedNodes(path string, now, before *document.Node) []string {
	return changedValues(path, decoded(now), decoded(before))
}

func decoded(n *document.Node) any {
	if n == nil {
		return nil
	}
	return decodeJSON(n.AppendJSON(nil))
}

// decodeJSON is for text that is known to be valid.
func decodeJSON(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// ChangedFields returns the paths, below path, at which the JSON of two values differs.
func ChangedFields[T any](path string, now, before T) []string {
	first, _ := json.Marshal(now)
	second, _ := json.Marshal(before)
	return changedValues(path, decodeJSON(first), decodeJSON(second))
}

// ChangedFlags is ChangedFields for a struct whose fields stand for flags. It gives their names, as in "--grace".
func ChangedFlags[T any](now, before T) (flags []string) {
	for _, path := range ChangedFields("", now, before) {
		field := path[:strings.IndexAny(path+".", ".[")]
		flag := "--"
		for _, letter := range field {
			if unicode.IsUpper(letter) {
				flag += "-"
			}
			flag += string(unicode.ToLower(letter))
		}
		switch field {
		case "env":
			flag = "-e " + strings.TrimSuffix(strings.SplitN(path+"[", "[", 3)[1], "].value")
		case "hostNetwork", "network", "networkByFlag":
			flag = "--net"
		}
		flags = append(flags, strings.TrimSuffix(flag, "]"))
	}
	return slices.Compact(flags)
}

func changedValues(path string, now, before any) (paths []string) {
	if reflect.DeepEqual(now, before) {
		return nil
	}
	nowParts, beforeParts := partsOf(path, now), partsOf(path, before)
	all := maps.Clone(nowParts)
	maps.Copy(all, beforeParts)
	for _, part := range slices.Sorted(maps.Keys(all)) {
		if (nowParts[part] == nil) != (beforeParts[part] == nil) && !isCollection(all[part]) {
			paths = append(paths, part)
		} else {
			paths = append(paths, changedValues(part, nowParts[part], beforeParts[part])...)
		}
	}
	if len(paths) == 0 {
		return []string{path}
	}
	return paths
}

// isCollection reports whether a value that is added or removed as a whole is better named by its parts.
func isCollection(value any) bool {
	list, isList := value.([]any)
	return isList && len(list) > 0 && nameOf(list[0]) != ""
}

// partsOf returns the entries of a map, or the items of a list of maps, by their paths. An item goes by its name if
// it has one, so that an insertion does not seem to change all that follows.
func partsOf(path string, value any) map[string]any {
	parts := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for key, part := range value {
			parts[document.JoinPath(path, key)] = part
		}
	case []any:
		for i, item := range value {
			if _, isMap := item.(map[string]any); isMap {
				parts[path+"["+cmp.Or(nameOf(item), strconv.Itoa(i))+"]"] = item
			}
		}
	}
	return parts
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// ChangedSettings names the fields outside the pods' template in which two versions of a workload differ.
func ChangedSettings(now, before *manifest.Workload) (fields []string) {
	for _, path := range ChangedFields("", now, before) {
		first, rest, _ := strings.Cut(path, ".")
		switch {
		case first == "labels", first == "annotations":
			path = "metadata." + path
		case strings.HasPrefix(first, "ports"):
			path = "its host ports"
		case first == "replacementStated":
			continue
		case rest != "" && strings.EqualFold(first, now.Kind):
			path = "spec." + rest
		}
		fields = append(fields, path)
	}
	return slices.Compact(fields)
}
