package format

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A Table says what podinit does with every field of a format. The manual's tables are made from it too.
//
// A Table is plain data, with no calls in it, so that the linker lays it out and no code builds it.
type Table []Section

// A Section accounts for every field of one kind of map.
type Section struct {
	Name string
	// Model, if set, is a nil pointer to the type that the map decodes to. That type's own fields may stand in the map
	// too, less those in NotInline.
	Model     any
	NotInline string
	Rows      []Row
}

// A Row gives fields their verdict. It sets one of Honoured, Irrelevant and Unsupported to their names, parted by
// spaces.
//
// "name>Section" says which section describes the value, or its items. Where no model checks the types, a value is a
// scalar unless it has a section or is marked "name>*". The name "*/*" stands for any name with a slash.
type Row struct {
	// Honoured fields have their effect.
	Honoured string
	// Irrelevant fields mean nothing on one machine. `podinit plan` lists them.
	Irrelevant string
	// Unsupported fields are refused, unless they ask for nothing.
	Unsupported string
	// Harmless is the value with which an unsupported field asks for nothing, or several, parted by "|". Without one,
	// that is the zero value.
	Harmless string
	// Isolates says that an app could do more if the field were lost.
	Isolates bool
	// Warns says that an unsupported field draws only a warning.
	Warns bool
	Note  string
}

// Notes that several formats give.
const (
	NoLSM           = "only a native or Kubernetes manifest can set a label or profile"
	NoUserNamespace = "only `hostUsers: false` gives a pod a user namespace"
)

// Section returns the section of that name, which must exist.
func (t Table) Section(name string) *Section {
	for i := range t {
		if t[i].Name == name {
			return &t[i]
		}
	}
	panic("no section " + name)
}

func (r *Row) words() string { return cmp.Or(r.Honoured, r.Irrelevant, r.Unsupported) }

// Each calls visit with the name of each of the row's fields, and with the section of its value or "".
func (r *Row) Each(visit func(name, section string)) {
	for rest := r.words(); rest != ""; {
		var word string
		word, rest, _ = strings.Cut(rest, " ")
		name, section, _ := strings.Cut(word, ">")
		visit(name, strings.TrimSuffix(section, "*"))
	}
}

func (r *Row) isScalar(name string) bool { return hasWord(r.words(), name) }

func hasWord(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// Find returns a field's row, or nil, and the section of its value.
func (s *Section) Find(key string) (found *Row, inner string) {
	for i := 0; i < len(s.Rows) && found == nil; i++ {
		s.Rows[i].Each(func(name, section string) {
			if name == key {
				found, inner = &s.Rows[i], section
			}
		})
	}
	return found, inner
}

// Names lists the fields that have a row.
func (s *Section) Names() (names []string) {
	for i := range s.Rows {
		s.Rows[i].Each(func(name, _ string) { names = append(names, name) })
	}
	return names
}

func (s *Section) modelType() reflect.Type { return reflect.TypeOf(s.Model).Elem() }
