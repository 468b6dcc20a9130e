package manifest

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
)

// maxIgnored bounds the report on a file that is no manifest at all.
const maxIgnored = 1000

// A screen holds a document to a table of verdicts. It takes out what is not
// honoured, and hides from the decoder what only the format's reader understands.
type screen struct {
	*decoder
	sections   []fieldSection
	lenient    bool
	ignored    int
	irrelevant []string
	// thinned holds the paths of the maps that lost an unknown or unsupported field.
	thinned map[string]bool
}

func newScreen(f *document.Findings, sections []fieldSection, lenient bool) *screen {
	return &screen{decoder: newDecoder(f), sections: sections, lenient: lenient, thinned: map[string]bool{}}
}

func (s *screen) section(name string) *fieldSection {
	return &s.sections[slices.IndexFunc(s.sections, func(section fieldSection) bool { return section.name == name })]
}

func (s *screen) walk(at document.Place, section string) { s.walkWithin(at, s.section(section), false) }

func (s *screen) walkWithin(at document.Place, section *fieldSection, isolates bool) {
	if at.Node == nil {
		return
	}
	for i := range at.Node.Items {
		s.walkWithin(at.Index(i), section, isolates)
	}
	if at.Node.Kind != document.Map {
		return
	}
	var kept []document.Entry
	for _, e := range s.Entries(at) {
		if !s.Full() && s.admit(at, e, section, isolates) {
			kept = append(kept, *e)
		}
	}
	at.Node.Entries = kept
}

func (s *screen) admit(at document.Place, e *document.Entry, section *fieldSection, isolates bool) bool {
	row, inner := section.find(e.Key)
	inModel := section.model != nil && s.HasField(section.model, e.Key) &&
		!slices.Contains(strings.Fields(section.notInline), e.Key)
	if row == nil && inModel {
		return true
	}
	if row == nil && strings.Contains(e.Key, "/") {
		row, _ = section.find("*/*")
	}
	e.Foreign = section.model != nil && !inModel
	switch {
	case row == nil:
		s.unknown(at, e, section, isolates)
	case e.Value.Kind == document.Null:
	case row.verdict == honoured:
		if inner != "" {
			s.walkWithin(at.Enter(e), s.section(inner), isolates || row.isolates)
		} else if section.model == nil && e.Value.Kind >= document.List && row.isScalar(e.Key) {
			s.Unreadablef(at.Enter(e), "expected a single value, got %s", e.Value.Describe())
		}
		return true
	case row.verdict == irrelevant:
		if !isZero(e.Value) || e.Value.Kind == document.Bool {
			s.irrelevant = append(s.irrelevant, at.Enter(e).Path)
		}
		e.Foreign = true
		return true
	case asksNothing(e.Value, row.harmless):
	case row.warns:
		s.Warnf(document.KeyPlace(at, e), "is not supported, and is ignored: %s", row.note)
		return true
	default:
		s.refuse(document.KeyPlace(at, e), row.note, row.isolates)
		s.thin(at)
	}
	return false
}

// thin spares a map that was refused a field the error that it lacks one.
func (s *screen) thin(at document.Place) {
	s.thinned[at.Path] = true
	if !s.lenient {
		s.Silence(document.JoinPath(at.Path, unsupportedMark))
	}
}

// refuse reports what podinit cannot honour.
func (s *screen) refuse(at document.Place, why string, isolates bool) {
	if why != "" {
		why = ": " + why
	}
	s.reject(at, "is not supported"+why, isolates)
}

func (s *screen) reject(at document.Place, message string, isolates bool) (ignored bool) {
	switch {
	case !s.lenient:
		s.Errorf(at, "%s", message)
	case isolates:
		s.Errorf(at, "%s (ignoring it could weaken isolation, so --lenient does not)", message)
	case s.ignored >= maxIgnored:
		s.Errorf(at, "%s (--lenient ignores at most %d fields)", message, maxIgnored)
	default:
		s.ignored++
		s.Warnf(at, "%s (ignored)", message)
		return true
	}
	return false
}

func (s *screen) unknown(at document.Place, e *document.Entry, section *fieldSection, isolates bool) {
	names := section.names()
	if section.model != nil {
		names = append(names, slices.DeleteFunc(document.FieldNames(section.model), func(name string) bool {
			return slices.Contains(strings.Fields(section.notInline), name)
		})...)
	}
	meant, advice := cmp.Or(s.inside(section, e.Key), document.Nearest(e.Key, names)), ""
	if meant != "" {
		advice = "; did you mean `" + meant + "`?"
	} else if home := slices.IndexFunc(s.sections, func(other fieldSection) bool { return slices.Contains(other.names(), e.Key) }); home >= 0 {
		advice = " here; it belongs in a " + s.sections[home].name
	}
	if ignored := s.reject(
		document.KeyPlace(at, e),
		"unknown field"+advice,
		isolates || (s.lenient && mentions(e, s.isolatingNames())),
	); !ignored && meant != "" &&
		at.Node.Lookup(meant) == nil {
		s.Silence(document.JoinPath(at.Path, meant))
	}
	s.thin(at)
}

// inside finds a key that was written a level too high.
func (s *screen) inside(section *fieldSection, key string) string {
	var paths []string
	for i := range section.rows {
		section.rows[i].each(func(name, inner string) {
			if inner != "" && slices.Contains(s.section(inner).names(), key) {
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
func (s *screen) isolatingNames() (names []string) {
	for _, section := range s.sections {
		for _, row := range section.rows {
			row.each(func(name, inner string) {
				if row.isolates {
					names = append(names, name)
				}
				if row.isolates && inner != "" {
					names = append(names, s.section(inner).names()...)
				}
			})
		}
	}
	return names
}

// mentions reports whether the key is near one of the names, or a key under it is one.
func mentions(e *document.Entry, names []string) bool {
	found := document.Nearest(e.Key, names) != ""
	e.Value.Visit(func(n *document.Node) {
		found = found ||
			slices.ContainsFunc(n.Entries, func(inner document.Entry) bool { return slices.Contains(names, inner.Key) })
	})
	return found
}

func isZero(n *document.Node) bool {
	falsehood := (n.Kind == document.Bool || n.Bare) &&
		slices.Contains([]string{"false", "no", "off"}, strings.ToLower(n.Text))
	hasContent := len(n.Items) > 0 ||
		slices.ContainsFunc(n.Entries, func(e document.Entry) bool { return e.Value.Kind != document.Null })
	return !hasContent && (n.Kind == document.Null || n.Text == "" || (n.Kind == document.Number && n.Text == "0") || falsehood)
}

// asksNothing looks through a map of one field, such as {type: Unconfined}.
func asksNothing(n *document.Node, harmless string) bool {
	switch {
	case harmless == "":
		return isZero(n)
	case len(n.Entries) == 1:
		return asksNothing(n.Entries[0].Value, harmless)
	default:
		return len(n.Items)+len(n.Entries) == 0 &&
			(n.Text == "" || slices.Contains(strings.Split(strings.ToLower(harmless), "|"), strings.ToLower(n.Text)))
	}
}
