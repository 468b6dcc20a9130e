package manifest

import (
	"reflect"
	"slices"
	"strings"
)

// A decoder fills the model from a node tree by the model's `json` tags, and
// the other spellings in `also` tags. It goes on after an error.
type decoder struct {
	*findings
	inlineApps   []*App
	inlineGroups []*Group
}

// A selfDecoder is a type with more than one written form.
type selfDecoder interface{ decode(d *decoder, at place) }

func decodeInto[T any](d *decoder, at place, target *T) { d.value(at, reflect.ValueOf(target).Elem()) }

func (d *decoder) value(at place, v reflect.Value) {
	if !at.written() || d.full() {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case selfDecoder:
		target.decode(d, at)
		return
	case enum:
		v.SetString(parsed(d, at, func(text string) (string, error) { return parseEnum(target, text) }))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		d.fields(at, v)
	case reflect.Slice:
		d.list(at, v)
	case reflect.Map:
		d.dictionary(at, v)
	case reflect.Bool:
		v.SetBool(d.boolean(at))
	case reflect.Int:
		v.SetInt(d.integer(at, 0, maxInt))
	default:
		if d.expect(at, stringKind, "a string") {
			v.SetString(d.literal(at))
		}
	}
}

func (d *decoder) expect(at place, kind nodeKind, want string) bool {
	if at.node.kind == kind {
		return true
	}
	hint := ""
	if kind == stringKind && (at.node.kind == numberKind || at.node.kind == boolKind) {
		hint = "; put it in quotes"
	}
	d.unreadablef(at, "expected %s, got %s%s", want, at.node.describe(), hint)
	return false
}

// element decodes an item of a list or map, where `8080` and `true` can only
// be meant as the text they spell.
func (d *decoder) element(at place, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(d.literal(at))
	case !at.written():
		d.unreadablef(at, "is empty; fill it in or remove it")
	default:
		d.value(at, v)
	}
}

func (d *decoder) list(at place, v reflect.Value) {
	want := "a list"
	if v.Type() == reflect.TypeFor[[]string]() {
		want = `a list of words such as ["a", "b"]`
	}
	if !d.expect(at, listKind, want) {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(at.node.items), len(at.node.items)))
	for i := range at.node.items {
		d.element(at.index(i), v.Index(i))
	}
}

// entries returns a map's entries, refusing a key that stands twice.
func (d *decoder) entries(at place) []*entry {
	if !d.expect(at, mapKind, "a map") {
		return nil
	}
	var unique []*entry
	firstLine := make(map[string]int, len(at.node.entries))
	for i := range at.node.entries {
		e := &at.node.entries[i]
		if line, seen := firstLine[e.key]; seen {
			d.errorf(keyPlace(at, e), "is already set on line %d", line)
			continue
		}
		firstLine[e.key] = e.keyAt.line
		unique = append(unique, e)
	}
	return unique
}

func keyPlace(parent place, e *entry) place {
	return place{path: joinPath(parent.path, e.key), position: e.keyAt}
}

func (d *decoder) dictionary(at place, v reflect.Value) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range d.entries(at) {
		item := reflect.New(v.Type().Elem()).Elem()
		d.element(at.enter(e), item)
		v.SetMapIndex(reflect.ValueOf(e.key), item)
	}
}

func (d *decoder) fields(at place, v reflect.Value) {
	setBy := make([]*entry, v.NumField())
	for _, e := range d.entries(at) {
		i := fieldIndex(v.Type(), e.key)
		switch {
		case i < 0:
			d.unknownField(at, e, v.Type())
		case setBy[i] == nil:
			setBy[i] = e
			d.value(at.enter(e), v.Field(i))
		case setBy[i].value.text != e.value.text:
			d.errorf(keyPlace(at, e), "contradicts `%s`, another spelling of it; keep one", setBy[i].key)
		}
	}
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func fieldIndex(t reflect.Type, key string) int {
	for i := range t.NumField() {
		f := t.Field(i)
		if f.IsExported() && key != "" && (jsonName(f) == key || slices.Contains(strings.Split(f.Tag.Get("also"), ","), key)) {
			return i
		}
	}
	return -1
}

func (d *decoder) unknownField(at place, e *entry, t reflect.Type) {
	if d.full() {
		return
	}
	if advice, known := unsupportedField(t, e.key); known {
		d.errorf(keyPlace(at, e), "is not supported%s", advice)
		d.silence(joinPath(at.path, unsupportedMark))
		return
	}
	var names []string
	for f := range t.Fields() {
		if f.IsExported() {
			names = append(names, jsonName(f))
		}
	}
	meant := mistakenFor(t, e.key)
	if meant == "" {
		meant = nearest(e.key, names)
	}
	if meant == "" {
		d.errorf(keyPlace(at, e), "unknown field; the fields here are %s", strings.Join(names, ", "))
		return
	}
	d.errorf(keyPlace(at, e), "unknown field; did you mean `%s`?", meant)
	if at.node.lookup(meant) == nil {
		d.silence(joinPath(at.path, meant))
	}
}
