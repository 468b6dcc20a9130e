package document

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Fields decodes a map into the struct v. Two spellings of one field may both be written if they agree.
func (d *Decoder) Fields(at Place, v reflect.Value) {
	setBy := make([]*Entry, v.NumField())
	for _, e := range d.Entries(at) {
		i, known := d.fieldIndex(v.Type())[e.Key]
		switch {
		case e.Foreign:
		case !known:
			d.unknownField(at, e, v.Type())
		case e.Value.Kind == Null:
			if isScalar(v.Field(i).Type()) {
				d.missingValue(at.Enter(e))
			}
		case setBy[i] == nil:
			setBy[i] = e
			d.field(at.Enter(e), v.Field(i), v.Type().Field(i).Tag.Get("decode"))
		default:
			again := reflect.New(v.Field(i).Type()).Elem()
			d.Value(at.Enter(e), again)
			if !reflect.DeepEqual(again.Interface(), v.Field(i).Interface()) && !d.Doubtful(at, setBy[i].Key) {
				d.Errorf(KeyPlace(at, e), "contradicts `%s`, another spelling of it; keep one", setBy[i].Key)
			}
		}
	}
}

// missingValue reports a scalar field that is null. With nothing after its key, a template or its writer has probably
// left a gap, and `runAsUser:` would mean root.
func (d *Decoder) missingValue(at Place) {
	if d.RequireValues {
		d.Unreadablef(at, "has no value; fill it in or remove it")
	} else if at.Node.Bare && at.Node.Text == "" && len(d.Warnings) < MaxProblems {
		d.Warnf(at, countsAsLeftOut)
	}
}

// field decodes one field of a struct, as its `decode` tag says.
func (d *Decoder) field(at Place, v reflect.Value, tag string) {
	switch tag {
	case "signed":
		d.signed(at, v)
	case "literal":
		pointee(v).SetString(d.Literal(at))
	default:
		d.Value(at, v)
	}
}

// signed decodes an int, or a list of them, that may be negative.
func (d *Decoder) signed(at Place, v reflect.Value) {
	switch {
	case v.Kind() != reflect.Slice:
		pointee(v).SetInt(d.Integer(at, -MaxInt, MaxInt))
	case at.Node.Kind != List:
		d.List(at, v)
	default:
		v.Set(reflect.MakeSlice(v.Type(), len(at.Node.Items), len(at.Node.Items)))
		for i, item := range at.Items() {
			d.signed(item, v.Index(i))
		}
	}
}

// FieldName returns the name by which a file usually sets the field.
func FieldName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// Writable reports whether a file may set the field.
func Writable(f reflect.StructField) bool {
	return f.IsExported() && f.Tag.Get("decode") != "internal"
}

// FieldNames lists the usual names of the fields that a file may set in a struct.
func FieldNames(t reflect.Type) []string {
	var names []string
	for i := range t.NumField() {
		if f := t.Field(i); Writable(f) {
			names = append(names, FieldName(f))
		}
	}
	return names
}

// fieldIndex maps every spelling of a struct's fields to the field's index.
func (d *Decoder) fieldIndex(t reflect.Type) map[string]int {
	index := d.fieldIndexes[t]
	if index != nil {
		return index
	}
	index = make(map[string]int, t.NumField())
	for i := range t.NumField() {
		if f := t.Field(i); Writable(f) {
			index[FieldName(f)] = i
			for spelling := range strings.FieldsFuncSeq(f.Tag.Get("also"), func(r rune) bool { return r == ',' }) {
				index[spelling] = i
			}
		}
	}
	d.fieldIndexes[t] = index
	return index
}

// HasField reports whether key is a spelling of a field of the struct type t.
func (d *Decoder) HasField(t reflect.Type, key string) bool {
	_, known := d.fieldIndex(t)[key]
	return known
}

func isScalar(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Slice && t.Kind() != reflect.Map
}

// unknownField reports a key that the struct type t lacks, with the likeliest fix.
func (d *Decoder) unknownField(at Place, e *Entry, t reflect.Type) {
	if d.Full() || (d.ExplainUnknown != nil && d.ExplainUnknown(at, e, t)) {
		return
	}
	spellings := slices.Concat(FieldNames(t), slices.Sorted(maps.Keys(d.fieldIndex(t))))
	if meant := Nearest(e.Key, spellings); meant != "" && !isExtension(e.Key) {
		d.SuggestField(at, e, t, meant)
	} else {
		d.UnknownKey(at, e, FieldNames(t))
	}
}

// SuggestField reports an unknown key as a mistake for a field of t. It silences that field, which would
// otherwise be reported as missing too.
func (d *Decoder) SuggestField(at Place, e *Entry, t reflect.Type, meant string) {
	d.Errorf(KeyPlace(at, e), "unknown field; did you mean `%s`?", meant)
	if name := FieldName(t.Field(d.fieldIndex(t)[meant])); !at.Node.HasOwn(name) {
		d.SilenceField(at, name)
	}
}

// UnknownKey reports a key of the map at a place that is none of the known ones.
func (d *Decoder) UnknownKey(at Place, e *Entry, known []string) {
	switch key, meant := KeyPlace(at, e), Nearest(e.Key, known); {
	case isExtension(e.Key):
		d.Errorf(key, "unknown field here; it belongs at the top level, the only place for `x-` keys")
	case meant != "":
		d.Errorf(key, "unknown field; did you mean `%s`?", meant)
	default:
		d.Errorf(key, "unknown field; the fields here are %s", strings.Join(known, ", "))
	}
}

// OneOf demands that exactly one of the named fields of a map be written.
func (f *Findings) OneOf(at Place, names ...string) {
	if f.AtMostOneOf(at, names...) == 0 && !f.SilencedInside(at) {
		f.Errorf(at, "needs one of %s", strings.Join(names, ", "))
	}
}

// AtMostOneOf refuses a map that has several of the named fields, and returns how many it has.
func (f *Findings) AtMostOneOf(at Place, names ...string) int {
	var written []string
	for _, name := range names {
		if e := at.Node.Lookup(name); e != nil && e.Value.Kind != Null {
			written = append(written, name)
		}
	}
	if len(written) > 1 {
		f.Errorf(at.Field(written[1]), "cannot be used with `%s`; keep one", written[0])
	}
	return len(written)
}
