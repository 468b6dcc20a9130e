package manifest

import "slices"

// These serve the readers of other formats. Each takes a field that may be left
// out, and reports one of the wrong type.

func (d *decoder) flag(at place) bool { return at.written() && d.boolean(at) }

func (d *decoder) isMap(at place) bool { return at.written() && d.expect(at, mapKind, "a map") }

func (d *decoder) elements(at place) []place {
	if !at.written() || !d.expect(at, listKind, "a list") {
		return nil
	}
	return at.items()
}

func (d *decoder) maps(at place) []place {
	return slices.DeleteFunc(d.elements(at), func(item place) bool { return !d.expect(item, mapKind, "a map") })
}

// textOrEmpty reads null as "", as the API server does in a map of strings.
func (d *decoder) textOrEmpty(at place) string {
	if !at.written() {
		return ""
	}
	return d.literal(at)
}
