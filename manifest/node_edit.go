package manifest

import "slices"

// An origin is where the user wrote a value that a reader has moved or made,
// so that messages about it keep the user's file and field path.
type origin struct{ file, path string }

// pinned returns the value, marked with where it is now.
func (p place) pinned() *node {
	p.node.origin = &origin{p.file, p.path}
	return p.node
}

// made returns a new value that messages will place at p.
func (p place) made(kind nodeKind, text string) *node {
	return &node{position: p.position, kind: kind, text: text, origin: &origin{p.file, p.path}}
}

func (n *node) set(key string, value *node) {
	if e := n.lookup(key); e != nil {
		e.value, e.keyAt, e.foreign = value, value.position, false
	} else {
		n.entries = append(n.entries, entry{key: key, keyAt: value.position, value: value})
	}
}

func (n *node) remove(key string) {
	if n != nil {
		n.entries = slices.DeleteFunc(n.entries, func(e entry) bool { return e.key == key })
	}
}

// alias lets checks find, under the native name, a value that is decoded elsewhere.
func (n *node) alias(key string, value place) {
	if value.node == nil {
		value.node = value.made(nullKind, "")
	}
	n.entries = append(n.entries, entry{key: key, keyAt: value.position, value: value.pinned(), foreign: true})
}

func (n *node) clone() *node {
	twin := *n
	twin.items, twin.entries = slices.Clone(n.items), slices.Clone(n.entries)
	for i, item := range n.items {
		twin.items[i] = item.clone()
	}
	for i, e := range n.entries {
		twin.entries[i].value = e.value.clone()
	}
	return &twin
}

// visit calls f on n and on every value under it.
func (n *node) visit(f func(*node)) {
	f(n)
	for _, item := range n.items {
		item.visit(f)
	}
	for _, e := range n.entries {
		e.value.visit(f)
	}
}

// items returns the places of a list's items.
func (p place) items() []place {
	if p.node == nil {
		return nil
	}
	items := make([]place, len(p.node.items))
	for i := range items {
		items[i] = p.index(i)
	}
	return items
}

// removeItems keeps the paths of the items that stay.
func (p place) removeItems(unwanted func(item place) bool) {
	items := p.items()
	if len(items) == 0 {
		return
	}
	p.node.items = nil
	for _, item := range items {
		if !unwanted(item) {
			p.node.items = append(p.node.items, item.pinned())
		}
	}
}

// text returns a scalar as written, and "" for anything else.
func (p place) text() string {
	if !p.written() {
		return ""
	}
	return p.node.text
}

// overlay writes the map at from over n: maps merge, null removes, and
// anything else replaces.
func (n *node) overlay(d *decoder, from place) {
	for _, e := range d.entries(from) {
		switch old := n.lookup(e.key); {
		case d.full():
		case e.value.kind == nullKind:
			n.remove(e.key)
		case old != nil && old.value.kind == mapKind && e.value.kind == mapKind:
			old.value.overlay(d, from.enter(e))
		default:
			n.remove(e.key)
			n.entries = append(n.entries, entry{key: e.key, keyAt: e.keyAt, value: from.enter(e).pinned()})
		}
	}
}
