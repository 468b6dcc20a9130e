package manifest

import (
	"reflect"
	"slices"
	"strings"
)

// A verdict is what podinit does with a field of another format.
type verdict int

const (
	honoured verdict = iota
	irrelevant
	unsupported
)

// A fieldRow gives fields their verdict.
type fieldRow struct {
	verdict verdict
	// names are parted by spaces. "name>Section" says which section describes
	// the value, or its items. Where no model checks the types, a value is a
	// scalar unless it has a section or is marked "name>*". The name "*/*"
	// stands for any with a slash.
	names string
	note  string
	// harmless is the value with which an unsupported field asks for nothing, or
	// several, parted by "|". Without one, that is the zero value.
	harmless string
	// isolates says that an app could do more if the field were lost.
	isolates bool
	// warns says that an unsupported field draws only a warning.
	warns bool
}

// A fieldSection accounts for every field of one kind of map.
type fieldSection struct {
	name string
	// model, if set, is the type that the map decodes to. Its own fields may
	// stand inline, less those in notInline.
	model     reflect.Type
	notInline string
	rows      []fieldRow
}

func (r *fieldRow) each(visit func(name, section string)) {
	for word := range strings.FieldsSeq(r.names) {
		name, section, _ := strings.Cut(word, ">")
		visit(name, strings.TrimSuffix(section, "*"))
	}
}

func (r *fieldRow) isScalar(name string) bool { return slices.Contains(strings.Fields(r.names), name) }

// find returns a field's row, or nil, and the section of its value.
func (s *fieldSection) find(key string) (found *fieldRow, inner string) {
	for i := range s.rows {
		s.rows[i].each(func(name, section string) {
			if name == key {
				found, inner = &s.rows[i], section
			}
		})
	}
	return found, inner
}

func (s *fieldSection) names() (names []string) {
	for i := range s.rows {
		s.rows[i].each(func(name, _ string) { names = append(names, name) })
	}
	return names
}

func honour(names, note string) fieldRow {
	return fieldRow{verdict: honoured, names: names, note: note}
}
func skip(names, note string) fieldRow {
	return fieldRow{verdict: irrelevant, names: names, note: note}
}
func lack(names, note string) fieldRow {
	return fieldRow{verdict: unsupported, names: names, note: note}
}

func (r fieldRow) isolating() fieldRow             { r.isolates = true; return r }
func (r fieldRow) warning() fieldRow               { r.warns = true; return r }
func (r fieldRow) unless(harmless string) fieldRow { r.harmless = harmless; return r }

func section(name string, rows ...fieldRow) fieldSection { return fieldSection{name: name, rows: rows} }

func sectionOf[Model any](name string, rows ...fieldRow) fieldSection {
	return fieldSection{name: name, model: reflect.TypeFor[Model](), rows: rows}
}

func (s fieldSection) without(names string) fieldSection { s.notInline = names; return s }

// podIdentity lists the native fields that other formats say in their own way.
const podIdentity = "version name namespace dialect labels annotations apps"

const noLSM = "podinit sets no SELinux label or AppArmor profile"
