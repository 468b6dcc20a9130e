package document

import (
	"reflect"
	"strconv"
	"strings"
)

// A Decoder fills Go values from a tree, and goes on after an error. A struct's fields are named by their `json`
// tags, with other spellings in `also` tags. The `decode` tag may be "internal", for a field that no file may set,
// "signed", for an int or []int that may be negative, or "literal", for text that may be a bare number or boolean.
type Decoder struct {
	*Findings
	// Custom, if set, is offered each value, and reports whether it has decoded it. Unlike a Decodable, it can
	// keep state from one value to the next.
	Custom func(at Place, v reflect.Value) bool
	// ExplainUnknown, if set, is offered each key that the struct type t lacks, and reports whether it has
	// recorded an error for it.
	ExplainUnknown func(at Place, e *Entry, t reflect.Type) bool
	// RequireValues makes an error of a scalar field that has a key but no value. Otherwise it counts as unset.
	RequireValues bool

	fieldIndexes map[reflect.Type]map[string]int
}

// NewDecoder returns a Decoder that reports to f.
func NewDecoder(f *Findings) *Decoder {
	return &Decoder{Findings: f, fieldIndexes: map[reflect.Type]map[string]int{}}
}

// A Decodable reads and checks its own written form. Decode is called only for a value that is Written.
type Decodable interface{ Decode(d *Decoder, at Place) }

// Decode fills what the pointer target points at from what is at a place. It is not generic, since each
// instantiation would add to the program's size.
func (d *Decoder) Decode(at Place, target any) { d.Value(at, reflect.ValueOf(target).Elem()) }

// Value decodes what is at a place into v, which must be addressable. It leaves v alone if nothing is written.
func (d *Decoder) Value(at Place, v reflect.Value) {
	if !at.Written() || d.Full() {
		return
	}
	v = pointee(v)
	if target, ok := reflect.TypeAssert[Decodable](v.Addr()); ok {
		target.Decode(d, at)
		return
	}
	if d.Custom != nil && d.Custom(at, v) {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		d.Fields(at, v)
	case reflect.Slice:
		d.List(at, v)
	case reflect.Map:
		d.dictionary(at, v)
	case reflect.Bool:
		v.SetBool(d.Bool(at))
	case reflect.Int:
		v.SetInt(d.Integer(at, 0, MaxInt))
	default:
		if d.Expect(at, String, "a string") {
			v.SetString(d.Literal(at))
		}
	}
}

// Expect reports whether a value is of the kind, and records an error if not. The words in want name the kind.
func (d *Decoder) Expect(at Place, kind Kind, want string) bool {
	if at.Node.Kind == kind {
		return true
	}
	hint := ""
	if kind == String && (at.Node.Kind == Number || at.Node.Kind == Bool) {
		hint = "; put it in quotes"
	} else if _, err := strconv.ParseFloat(at.Node.Text, 64); kind == Number && err == nil && !at.Node.Bare {
		hint = "; remove the quotes"
	}
	d.Unreadablef(at, "expected %s, got %s%s", want, at.Node.Describe(), hint)
	return false
}

// element decodes an item of a list or map, where `8080` and `true` can only
// be meant as the text they spell.
func (d *Decoder) element(at Place, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(d.Literal(at))
	case !at.Written():
		d.Unreadablef(at, "is empty; fill it in or remove it")
	default:
		d.Value(at, v)
	}
}

// listAdvice says how to write a value as the list of items that was expected.
func listAdvice(n *Node, item reflect.Type) string {
	const shellSyntax, longest = "\"'`$&|;<>*\\\n", 60
	words := strings.Fields(n.Text)
	switch scalars := item.Kind() != reflect.Struct && item.Kind() != reflect.Pointer; {
	case !scalars && n.Kind == Map:
		return "; write [{...}, {...}], or in YAML start each item with \"- \""
	case !scalars || len(words) == 0:
		return ""
	case item.Kind() != reflect.String:
		return "; put it in [brackets]"
	case strings.ContainsAny(n.Text, shellSyntax) || len(n.Text) > longest:
		return `; no shell reads it, so list the words, or write ["sh", "-c", "..."]`
	}
	for i, word := range words {
		words[i] = strconv.Quote(strings.TrimSuffix(word, ","))
	}
	return "; write [" + strings.Join(words, ", ") + "]"
}

// List decodes a list into the slice v.
func (d *Decoder) List(at Place, v reflect.Value) {
	if at.Node.Kind != List {
		d.Unreadablef(at, "expected a list, got %s%s", at.Node.Describe(), listAdvice(at.Node, v.Type().Elem()))
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(at.Node.Items), len(at.Node.Items)))
	for i := range at.Node.Items {
		d.element(at.Index(i), v.Index(i))
	}
}

// Entries returns a map's entries, each key once. It refuses a key that stands twice with different values.
func (d *Decoder) Entries(at Place) []*Entry {
	if !d.Expect(at, Map, "a map") {
		return nil
	}
	var unique []*Entry
	byKey := make(map[string]*Entry, len(at.Node.Entries))
	for i := range at.Node.Entries {
		e := &at.Node.Entries[i]
		switch first := byKey[e.Key]; {
		case first == nil:
			byKey[e.Key] = e
			unique = append(unique, e)
		case !first.Value.equals(e.Value):
			d.Errorf(KeyPlace(at, e), "is already set on line %d", first.KeyAt.Line)
		}
	}
	return unique
}

func (d *Decoder) dictionary(at Place, v reflect.Value) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range d.Entries(at) {
		item := reflect.New(v.Type().Elem()).Elem()
		d.element(at.Enter(e), item)
		v.SetMapIndex(reflect.ValueOf(e.Key), item)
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
