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
	old := make(map[string]*node, len(n.entries))
	for _, e := range n.entries {
		old[e.key] = e.value
	}
	var added []entry
	replaced := map[string]bool{}
	for _, e := range d.entries(from) {
		if under := old[e.key]; under != nil && under.kind == mapKind && e.value.kind == mapKind {
			under.overlay(d, from.enter(e))
		} else {
			replaced[e.key] = true
			if e.value.kind != nullKind {
				added = append(added, entry{key: e.key, keyAt: e.keyAt, value: from.enter(e).pinned()})
			}
		}
	}
	n.entries = append(slices.DeleteFunc(n.entries, func(e entry) bool { return replaced[e.key] }), added...)
}

// child returns the map or list under key, which it makes at the place if it is missing.
func (n *node) child(key string, kind nodeKind, at place) *node {
	if n.lookup(key) == nil {
		n.set(key, at.made(kind, ""))
	}
	return n.lookup(key).value
}

func (n *node) push(item *node) { n.items = append(n.items, item) }

// carry sets key to the value, if one is written.
func (n *node) carry(key string, from place) {
	if from.written() {
		n.set(key, from.pinned())
	}
}

// with sets key to text of the given kind, placed where n is, and returns n.
func (n *node) with(key string, kind nodeKind, text string) *node {
	n.set(key, &node{position: n.position, kind: kind, text: text, origin: n.origin})
	return n
}

// take removes a field and returns it.
func (p place) take(key string) place {
	at := p.field(key)
	p.node.remove(key)
	return at
}

// carryVerbatim is carry for text, or a list of it, in a format that has no $(VAR).
func (n *node) carryVerbatim(key string, from place) {
	if from.written() {
		from.node.visit(func(word *node) { word.text = verbatim(word.text) })
		n.carry(key, from)
	}
}

// underlay gives the map at p what it lacks of base, which a reader has made.
// Variables, mounts and the like add up, with those of base first.
func (p place) underlay(base *node) {
	for _, e := range base.entries {
		own := p.field(e.key)
		adds := slices.Contains([]string{"env", "ports", "volumes", "volumeMounts", "sysctls"}, e.key)
		if e.key == "env" && own.written() && own.node.kind == mapKind {
			own.node = own.envAsList()
		}
		switch {
		case !own.written():
			p.node.set(e.key, e.value)
		case own.node.kind == mapKind && e.value.kind == mapKind:
			own.underlay(e.value)
		case own.node.kind == listKind && adds:
			for _, item := range own.items() {
				e.value.push(item.pinned())
			}
			p.node.set(e.key, e.value)
		}
	}
}

func (p place) envAsList() *node {
	list := p.made(listKind, "")
	for i := range p.node.entries {
		at := p.index(i)
		variable := at.made(mapKind, "").with("name", stringKind, p.node.entries[i].key)
		variable.set("value", at.pinned())
		list.push(variable)
	}
	return list
}
