package document

import "slices"

// The methods in this file serve readers that walk a tree by hand. Each takes a field that may be left out, and
// reports one of the wrong type.

// OptionalBool returns a boolean, or false if none is written.
func (d *Decoder) OptionalBool(at Place) bool { return at.Written() && d.Bool(at) }

// IsMap reports whether a map is written.
func (d *Decoder) IsMap(at Place) bool { return at.Written() && d.Expect(at, Map, "a map") }

// Elements returns the items of a list.
func (d *Decoder) Elements(at Place) []Place {
	if !at.Written() || !d.Expect(at, List, "a list") {
		return nil
	}
	return at.Items()
}

// Maps returns the items of a list of maps.
func (d *Decoder) Maps(at Place) []Place {
	return slices.DeleteFunc(d.Elements(at), func(item Place) bool { return !d.Expect(item, Map, "a map") })
}

// TextOrEmpty returns a scalar's text. It reads null as "", as Kubernetes does in a map of strings.
func (d *Decoder) TextOrEmpty(at Place) string {
	if !at.Written() {
		return ""
	}
	return d.Literal(at)
}

// TextMap returns Kubernetes labels or annotations. Helm charts often give a key twice, and as with kubectl the last
// value wins.
func (d *Decoder) TextMap(at Place) map[string]string {
	if !d.IsMap(at) {
		return nil
	}
	values := map[string]string{}
	for i := range at.Node.Entries {
		e := &at.Node.Entries[i]
		value := d.TextOrEmpty(at.Enter(e))
		if earlier, repeated := values[e.Key]; repeated && earlier != value && len(d.Warnings) < MaxProblems {
			d.Warnf(KeyPlace(at, e), "is also set above, to another value; this one wins, as on a cluster")
		}
		values[e.Key] = value
	}
	return values
}
