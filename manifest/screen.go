package manifest

import (
	"cmp"
	"slices"
	"strings"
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

func newScreen(f *findings, sections []fieldSection, lenient bool) *screen {
	return &screen{decoder: newDecoder(f), sections: sections, lenient: lenient, thinned: map[string]bool{}}
}

func (s *screen) section(name string) *fieldSection {
	return &s.sections[slices.IndexFunc(s.sections, func(section fieldSection) bool { return section.name == name })]
}

func (s *screen) walk(at place, section string) { s.walkWithin(at, s.section(section), false) }

func (s *screen) walkWithin(at place, section *fieldSection, isolates bool) {
	if at.node == nil {
		return
	}
	for i := range at.node.items {
		s.walkWithin(at.index(i), section, isolates)
	}
	if at.node.kind != mapKind {
		return
	}
	var kept []entry
	for _, e := range s.entries(at) {
		if !s.full() && s.admit(at, e, section, isolates) {
			kept = append(kept, *e)
		}
	}
	at.node.entries = kept
}

func (s *screen) admit(at place, e *entry, section *fieldSection, isolates bool) bool {
	row, inner := section.find(e.key)
	inModel := section.model != nil && s.hasField(section.model, e.key) &&
		!slices.Contains(strings.Fields(section.notInline), e.key)
	if row == nil && inModel {
		return true
	}
	if row == nil && strings.Contains(e.key, "/") {
		row, _ = section.find("*/*")
	}
	e.foreign = section.model != nil && !inModel
	switch {
	case row == nil:
		s.unknown(at, e, section, isolates)
	case e.value.kind == nullKind:
	case row.verdict == honoured:
		if inner != "" {
			s.walkWithin(at.enter(e), s.section(inner), isolates || row.isolates)
		} else if section.model == nil && e.value.kind >= listKind && row.isScalar(e.key) {
			s.unreadablef(at.enter(e), "expected a single value, got %s", e.value.describe())
		}
		return true
	case row.verdict == irrelevant:
		if !e.value.isZero() || e.value.kind == boolKind {
			s.irrelevant = append(s.irrelevant, at.enter(e).path)
		}
		e.foreign = true
		return true
	case e.value.asksNothing(row.harmless):
	case row.warns:
		s.warnf(keyPlace(at, e), "is not supported, and is ignored: %s", row.note)
		return true
	default:
		s.refuse(keyPlace(at, e), row.note, row.isolates)
		s.thin(at)
	}
	return false
}

// thin spares a map that was refused a field the error that it lacks one.
func (s *screen) thin(at place) {
	s.thinned[at.path] = true
	if !s.lenient {
		s.silence(joinPath(at.path, unsupportedMark))
	}
}

// refuse reports what podinit cannot honour.
func (s *screen) refuse(at place, why string, isolates bool) {
	if why != "" {
		why = ": " + why
	}
	s.reject(at, "is not supported"+why, isolates)
}

func (s *screen) reject(at place, message string, isolates bool) (ignored bool) {
	switch {
	case !s.lenient:
		s.errorf(at, "%s", message)
	case isolates:
		s.errorf(at, "%s (ignoring it could weaken isolation, so --lenient does not)", message)
	case s.ignored >= maxIgnored:
		s.errorf(at, "%s (--lenient ignores at most %d fields)", message, maxIgnored)
	default:
		s.ignored++
		s.warnf(at, "%s (ignored)", message)
		return true
	}
	return false
}

func (s *screen) unknown(at place, e *entry, section *fieldSection, isolates bool) {
	names := section.names()
	if section.model != nil {
		names = append(names, slices.DeleteFunc(fieldNames(section.model), func(name string) bool {
			return slices.Contains(strings.Fields(section.notInline), name)
		})...)
	}
	meant, advice := cmp.Or(s.inside(section, e.key), nearest(e.key, names)), ""
	if meant != "" {
		advice = "; did you mean `" + meant + "`?"
	} else if home := slices.IndexFunc(s.sections, func(other fieldSection) bool { return slices.Contains(other.names(), e.key) }); home >= 0 {
		advice = " here; it belongs in a " + s.sections[home].name
	}
	if ignored := s.reject(
		keyPlace(at, e),
		"unknown field"+advice,
		isolates || (s.lenient && mentions(e, s.isolatingNames())),
	); !ignored && meant != "" &&
		at.node.lookup(meant) == nil {
		s.silence(joinPath(at.path, meant))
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
func mentions(e *entry, names []string) bool {
	found := nearest(e.key, names) != ""
	e.value.visit(func(n *node) {
		found = found ||
			slices.ContainsFunc(n.entries, func(inner entry) bool { return slices.Contains(names, inner.key) })
	})
	return found
}

func (n *node) isZero() bool {
	falsehood := (n.kind == boolKind || n.bare) &&
		slices.Contains([]string{"false", "no", "off"}, strings.ToLower(n.text))
	hasContent := len(n.items) > 0 ||
		slices.ContainsFunc(n.entries, func(e entry) bool { return e.value.kind != nullKind })
	return !hasContent && (n.kind == nullKind || n.text == "" || (n.kind == numberKind && n.text == "0") || falsehood)
}

// asksNothing looks through a map of one field, such as {type: Unconfined}.
func (n *node) asksNothing(harmless string) bool {
	switch {
	case harmless == "":
		return n.isZero()
	case len(n.entries) == 1:
		return n.entries[0].value.asksNothing(harmless)
	default:
		return len(n.items)+len(n.entries) == 0 &&
			(n.text == "" || slices.Contains(strings.Split(strings.ToLower(harmless), "|"), strings.ToLower(n.text)))
	}
}
