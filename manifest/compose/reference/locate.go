package reference

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest/compose/project"
)

// locate gives a value of the model, and each one inside it, the place where it was written. The loader has merged
// files and spelled out short forms, so the candidates are all that may have gone into the value, likeliest first. A
// value with none stands at the fallback.
func (w *writtenFiles) locate(v *project.Value, candidates []*project.Value, fallback project.Location) {
	v.At = fallback
	if len(candidates) > 0 {
		v.At = candidates[0].At
	}
	for i := range v.Entries {
		e := &v.Entries[i]
		found, keyAt := withKey(candidates, e.Key)
		if v.At.Path == "services" {
			found = w.withBases(found)
		}
		inner := v.At
		if len(candidates) == 0 || candidates[0].Kind >= document.List {
			inner.Path = document.JoinPath(inner.Path, e.Key)
		}
		w.locate(e.Value, found, inner)
		e.KeyAt = cmp.Or(keyAt, e.Value.At.Position)
	}
	for i, item := range v.Items {
		w.locate(item, likeItem(candidates, v, i), v.At)
	}
}

// withKey returns what the candidates have under a key, whether each is a map or a list such as [KEY=value].
func withKey(candidates []*project.Value, key string) (found []*project.Value, keyAt document.Position) {
	for _, candidate := range candidates {
		for _, e := range candidate.Entries {
			if e.Key == key && len(found) == 0 {
				keyAt = e.KeyAt
			}
			if e.Key == key {
				found = append(found, e.Value)
			}
		}
		for _, item := range candidate.Items {
			rest, hasKey := strings.CutPrefix(item.Text, key)
			if hasKey && (rest == "" || rest[0] == '=' || rest[0] == ':') {
				found = append(found, item)
			}
		}
	}
	return found, keyAt
}

// withBases adds to a service's definitions those of the services that it extends.
func (w *writtenFiles) withBases(definitions []*project.Value) []*project.Value {
	for i := 0; i < len(definitions); i++ {
		extends := definitions[i].Field("extends")
		if extends == nil {
			continue
		}
		name := cmp.Or(extends.Field("service"), extends).Text
		for _, root := range w.documents {
			if base := root.Field("services").Field(name); base != nil && !slices.Contains(definitions, base) {
				definitions = append(definitions, base)
			}
		}
	}
	return definitions
}

// likeItem returns the written item that a list's item came from, if it can tell.
func likeItem(candidates []*project.Value, list *project.Value, index int) []*project.Value {
	if len(candidates) == 1 && len(candidates[0].Items) == len(list.Items) {
		return candidates[0].Items[index : index+1]
	}
	item := list.Items[index]
	mark := cmp.Or(item.Field("target"), item.Field("source"), item).Text
	for _, candidate := range candidates {
		for _, written := range candidate.Items {
			text := cmp.Or(written.Field("target"), written.Field("source"), written).Text
			if mark != "" && strings.Contains(text, mark) {
				return []*project.Value{written}
			}
		}
	}
	return nil
}

// find returns the deepest value on a path as compose-go spells it, such as "services.web.ports.0", and whether that
// is the path's end. A key may have dots of its own.
func (w *writtenFiles) find(path string) (deepest *project.Value, isEnd bool) {
	path = strings.NewReplacer(".[", ".", "[", ".", "]", "", "👻", ".").Replace(path)
	left := len(path)
	for _, root := range w.latestFirst() {
		if v, rest := descend(root, path); len(rest) < left {
			deepest, left = v, len(rest)
		}
	}
	return deepest, left == 0
}

func descend(v *project.Value, path string) (deepest *project.Value, rest string) {
	for _, e := range v.Entries {
		if after, found := strings.CutPrefix(path+".", e.Key+"."); found {
			return descend(e.Value, strings.TrimSuffix(after, "."))
		}
	}
	first, after, _ := strings.Cut(path, ".")
	if i, err := strconv.Atoi(first); err == nil && i >= 0 && i < len(v.Items) {
		return descend(v.Items[i], after)
	}
	return v, path
}
