package format

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// MaxIgnored bounds the report on a file that is no manifest at all.
const MaxIgnored = 1000

// A Filter holds a document to a Table. It takes out what is not honoured, and hides from the decoder what only the
// format's reader understands.
type Filter struct {
	*manifest.Compiler
	Table Table
	// Lenient makes a warning of an unknown or unsupported field, unless losing it could weaken isolation.
	Lenient bool
	// Ignored counts the fields that Lenient has let pass.
	Ignored int
	// Irrelevant lists the written fields that mean nothing on one machine.
	Irrelevant []string
	// thinned holds the paths of the maps that lost an unknown or unsupported field.
	thinned map[string]bool
}

// NewFilter returns a Filter that reports to findings.
func NewFilter(findings *document.Findings, table Table, lenient bool) *Filter {
	return &Filter{Compiler: manifest.NewCompiler(findings), Table: table, Lenient: lenient, thinned: map[string]bool{}}
}

// Walk filters the map at a place, or each map of a list, by the section of that name.
func (f *Filter) Walk(at document.Place, section string) { f.walk(at, f.Table.Section(section), false) }

// WalkIsolating is Walk for a map that confines an app, so that none of its fields may be ignored.
func (f *Filter) WalkIsolating(at document.Place, section string) {
	f.walk(at, f.Table.Section(section), true)
}

func (f *Filter) walk(at document.Place, section *Section, isolates bool) {
	if at.Node == nil {
		return
	}
	for i := range at.Node.Items {
		f.walk(at.Index(i), section, isolates)
	}
	if at.Node.Kind != document.Map {
		return
	}
	var kept []document.Entry
	for _, e := range f.Entries(at) {
		if !f.Full() && f.admit(at, e, section, isolates) {
			kept = append(kept, *e)
		}
	}
	at.Node.Entries = kept
}

// admit applies the verdict on one entry of a map, and reports whether the entry stays.
func (f *Filter) admit(at document.Place, e *document.Entry, section *Section, isolates bool) bool {
	row, inner := section.Find(e.Key)
	inModel := section.Model != nil && f.HasField(section.modelType(), e.Key) && !hasWord(section.NotInline, e.Key)
	if row == nil && inModel {
		return true
	}
	if row == nil && strings.Contains(e.Key, "/") {
		row, _ = section.Find("*/*")
	}
	e.Foreign = section.Model != nil && !inModel
	switch {
	case row == nil:
		f.unknown(at, e, section, isolates)
	case e.Value.Kind == document.Null:
	case row.Honoured != "":
		if inner != "" {
			f.walk(at.Enter(e), f.Table.Section(inner), isolates || row.Isolates)
		} else if section.Model == nil && e.Value.Kind >= document.List && row.isScalar(e.Key) {
			f.Unreadablef(at.Enter(e), "expected a single value, got %s", e.Value.Describe())
		}
		return true
	case row.Irrelevant != "":
		if !IsZero(e.Value) || e.Value.Kind == document.Bool {
			f.MarkIrrelevant(at.Enter(e))
		}
		e.Foreign = true
		return true
	case AsksNothing(e.Value, row.Harmless):
	case row.Warns:
		f.Warnf(document.KeyPlace(at, e), "is not supported, and is ignored: %s", row.Note)
		return true
	default:
		f.Refuse(document.KeyPlace(at, e), row.Note, row.Isolates)
		f.thin(at)
	}
	return false
}

// MarkIrrelevant lists a field as meaning nothing on one machine.
func (f *Filter) MarkIrrelevant(at document.Place) { f.Irrelevant = append(f.Irrelevant, at.Path()) }

// thin spares a map that was refused a field the error that it lacks one.
func (f *Filter) thin(at document.Place) {
	f.thinned[at.Path()] = true
	if !f.Lenient {
		f.SilenceField(at, manifest.UnsupportedMark)
	}
}

// Thinned reports whether a map has lost an unknown or unsupported field.
func (f *Filter) Thinned(at document.Place) bool { return f.thinned[at.Path()] }

// Refuse reports a field that podinit cannot honour, and why, if there is more to say.
func (f *Filter) Refuse(at document.Place, why string, isolates bool) {
	if why != "" {
		why = ": " + why
	}
	f.Reject(at, "is not supported"+why, isolates)
}

// Reject reports an error that Lenient turns into a warning, unless the field isolates.
func (f *Filter) Reject(at document.Place, message string, isolates bool) (ignored bool) {
	switch {
	case !f.Lenient:
		f.Errorf(at, "%s", message)
	case isolates:
		f.Errorf(at, "%s (ignoring it could weaken isolation, so --lenient does not)", message)
	case f.Ignored >= MaxIgnored:
		f.Errorf(at, "%s (--lenient ignores at most %d fields)", message, MaxIgnored)
	default:
		f.Ignored++
		f.Warnf(at, "%s (ignored)", message)
		return true
	}
	return false
}

// unknown reports a key that the section lacks, with the likeliest fix.
func (f *Filter) unknown(at document.Place, e *document.Entry, section *Section, isolates bool) {
	names := section.Names()
	if section.Model != nil {
		for _, name := range document.FieldNames(section.modelType()) {
			if !hasWord(section.NotInline, name) {
				names = append(names, name)
			}
		}
	}
	meant := cmp.Or(f.inside(section, e.Key), document.Nearest(e.Key, names))
	advice := f.homeOf(e.Key)
	if meant != "" {
		advice = "; did you mean `" + meant + "`?"
	}
	isolates = isolates || (f.Lenient && mentions(e, f.isolatingNames()))
	ignored := f.Reject(document.KeyPlace(at, e), "unknown field"+advice, isolates)
	if !ignored && meant != "" && at.Node.Lookup(meant) == nil {
		f.SilenceField(at, meant)
	}
	f.thin(at)
}

// homeOf returns a clause that names the section to which a key belongs, or "".
func (f *Filter) homeOf(key string) string {
	for i := range f.Table {
		if row, _ := f.Table[i].Find(key); row != nil {
			return " here; it belongs in a " + f.Table[i].Name
		}
	}
	return ""
}

// inside finds a key that was written a level too high.
func (f *Filter) inside(section *Section, key string) string {
	var paths []string
	for i := range section.Rows {
		section.Rows[i].Each(func(name, inner string) {
			if inner != "" && slices.Contains(f.Table.Section(inner).Names(), key) {
				paths = append(paths, name+"."+key)
			}
		})
	}
	if len(paths) != 1 {
		return ""
	}
	return paths[0]
}

// isolatingNames lists the fields that isolate, and those directly inside them.
func (f *Filter) isolatingNames() (names []string) {
	for _, section := range f.Table {
		for _, row := range section.Rows {
			if !row.Isolates {
				continue
			}
			row.Each(func(name, inner string) {
				names = append(names, name)
				if inner != "" {
					names = append(names, f.Table.Section(inner).Names()...)
				}
			})
		}
	}
	return names
}

// mentions reports whether the key is near one of the names, or a key under it is one.
func mentions(e *document.Entry, names []string) bool {
	found := document.Nearest(e.Key, names) != ""
	e.Value.Visit(func(n *document.Node) { found = found || n.Has(names...) })
	return found
}

// IsZero reports whether a value is null, false, 0 or empty.
func IsZero(n *document.Node) bool {
	truth, isBool := document.ParseBool(n.Text)
	falsehood := (n.Kind == document.Bool || n.Bare) && isBool && !truth
	hasContent := len(n.Items)+len(setValues(n)) > 0
	zero := n.Kind == document.Number && n.Text == "0"
	return !hasContent && (n.Kind == document.Null || n.Text == "" || zero || falsehood)
}

// setValues lists the values of a map that are neither null nor "".
func setValues(n *document.Node) (values []*document.Node) {
	for _, e := range n.Entries {
		if kind := e.Value.Kind; kind != document.Null && (kind != document.String || e.Value.Text != "") {
			values = append(values, e.Value)
		}
	}
	return values
}

// AsksNothing reports whether a value is one of a Row's Harmless ones. It looks through a map of one field, such as
// {type: Unconfined}.
func AsksNothing(n *document.Node, harmless string) bool {
	switch values := setValues(n); {
	case harmless == "":
		return IsZero(n)
	case len(values) == 1:
		return AsksNothing(values[0], harmless)
	default:
		return len(n.Items)+len(values) == 0 &&
			(n.Text == "" || slices.Contains(strings.Split(strings.ToLower(harmless), "|"), strings.ToLower(n.Text)))
	}
}
