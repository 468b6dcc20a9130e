package manifest

import (
	"reflect"
	"strconv"
	"strings"
)

// A decoder fills the model from a node tree by the model's `json` tags, and
// the other spellings in `also` tags. It goes on after an error.
type decoder struct {
	*findings
	inlineApps   []*App
	inlineGroups []*Group
	fieldIndexes map[reflect.Type]map[string]int
}

func newDecoder(f *findings) *decoder {
	return &decoder{findings: f, fieldIndexes: map[reflect.Type]map[string]int{}}
}

// A selfDecoder is a type with more than one written form.
type selfDecoder interface{ decode(d *decoder, at place) }

func decodeInto[T any](d *decoder, at place, target *T) { d.value(at, reflect.ValueOf(target).Elem()) }

func (d *decoder) value(at place, v reflect.Value) {
	if !at.written() || d.full() {
		return
	}
	v = pointee(v)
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
		if v.Type() == reflect.TypeFor[[]byte]() {
			v.SetBytes(d.content(at))
		} else {
			d.list(at, v)
		}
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
	} else if _, err := strconv.ParseFloat(at.node.text, 64); kind == numberKind && err == nil && !at.node.bare {
		hint = "; remove the quotes"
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

func listAdvice(n *node, item reflect.Type) string {
	const shellSyntax, longest = "\"'`$&|;<>*\\\n", 60
	words := strings.Fields(n.text)
	switch scalars := item.Kind() != reflect.Struct && item.Kind() != reflect.Pointer; {
	case !scalars && n.kind == mapKind:
		return "; write [{...}, {...}], or in YAML start each item with \"- \""
	case !scalars || len(words) == 0:
		return ""
	case item.Kind() != reflect.String:
		return "; put it in [brackets]"
	case strings.ContainsAny(n.text, shellSyntax) || len(n.text) > longest:
		return `; no shell reads it, so list the words, or write ["sh", "-c", "..."]`
	}
	for i, word := range words {
		words[i] = strconv.Quote(strings.TrimSuffix(word, ","))
	}
	return "; write [" + strings.Join(words, ", ") + "]"
}

func (d *decoder) list(at place, v reflect.Value) {
	if at.node.kind != listKind {
		d.unreadablef(at, "expected a list, got %s%s", at.node.describe(), listAdvice(at.node, v.Type().Elem()))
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
	at := parent.enter(e)
	at.position, at.node = e.keyAt, nil
	return at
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
		i, known := d.fieldIndex(v.Type())[e.key]
		switch {
		case e.foreign:
		case !known:
			d.unknownField(at, e, v.Type())
		case e.value.kind == nullKind:
		case setBy[i] == nil:
			setBy[i] = e
			d.field(at.enter(e), v.Field(i), v.Type().Field(i).Tag.Get("manifest"))
		default:
			again := reflect.New(v.Field(i).Type()).Elem()
			d.value(at.enter(e), again)
			if !reflect.DeepEqual(again.Interface(), v.Field(i).Interface()) && !d.doubtful(at, setBy[i].key) {
				d.errorf(keyPlace(at, e), "contradicts `%s`, another spelling of it; keep one", setBy[i].key)
			}
		}
	}
}

// field decodes by the `manifest` tag: "signed" lets a number be negative, and
// "literal" lets text be written as a bare number or boolean.
func (d *decoder) field(at place, v reflect.Value, tag string) {
	switch tag {
	case "signed":
		pointee(v).SetInt(d.integer(at, -maxInt, maxInt))
	case "literal":
		pointee(v).SetString(d.literal(at))
	default:
		d.value(at, v)
	}
}

// pointee returns v, or if it is a pointer, a new value for it to point at.
func pointee(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	v.Set(reflect.New(v.Type().Elem()))
	return v.Elem()
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// writable reports whether a manifest may set the field.
func writable(f reflect.StructField) bool {
	return f.IsExported() && f.Tag.Get("manifest") != "internal"
}

// fieldIndex maps every spelling of a struct's fields to the field's index.
func (d *decoder) fieldIndex(t reflect.Type) map[string]int {
	index := d.fieldIndexes[t]
	if index != nil {
		return index
	}
	index = make(map[string]int, t.NumField())
	for i := range t.NumField() {
		if f := t.Field(i); writable(f) {
			index[jsonName(f)] = i
			for spelling := range strings.FieldsFuncSeq(f.Tag.Get("also"), func(r rune) bool { return r == ',' }) {
				index[spelling] = i
			}
		}
	}
	d.fieldIndexes[t] = index
	return index
}

func (d *decoder) hasField(t reflect.Type, key string) bool {
	_, known := d.fieldIndex(t)[key]
	return known
}
