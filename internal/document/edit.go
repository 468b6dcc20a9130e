package document

import (
	"slices"
	"strings"
)

// The methods in this file serve readers that rewrite another format's tree into a native one. Each value that they
// move or make remembers where the user wrote it, so that messages about it keep the user's file and field path.

// Pinned returns the value, marked with where it is now.
func (p Place) Pinned() *Node {
	p.Node.origin = p.where()
	return p.Node
}

// Made returns a new value that messages will place at p.
func (p Place) Made(kind Kind, text string) *Node {
	origin := p.where()
	return &Node{Position: origin.Position, Kind: kind, Text: text, origin: origin}
}

// Set gives a map's key a value, replacing any that it has.
func (n *Node) Set(key string, value *Node) {
	if e := n.Lookup(key); e != nil {
		e.Value, e.KeyAt, e.Foreign = value, value.Position, false
	} else {
		n.Entries = append(n.Entries, Entry{Key: key, KeyAt: value.Position, Value: value})
	}
}

// Remove drops a key from a map. It may be called on a nil Node.
func (n *Node) Remove(key string) {
	if n != nil {
		n.Entries = slices.DeleteFunc(n.Entries, func(e Entry) bool { return e.Key == key })
	}
}

// Alias lets checks find, under the native name, a value that is decoded elsewhere.
func (n *Node) Alias(key string, value Place) {
	if value.Node == nil {
		value.Node = value.Made(Null, "")
	}
	n.Entries = append(n.Entries, Entry{Key: key, KeyAt: value.Position(), Value: value.Pinned(), Foreign: true})
}

// Clone returns a deep copy.
func (n *Node) Clone() *Node {
	twin := *n
	twin.Items, twin.Entries = slices.Clone(n.Items), slices.Clone(n.Entries)
	for i, item := range n.Items {
		twin.Items[i] = item.Clone()
	}
	for i, e := range n.Entries {
		twin.Entries[i].Value = e.Value.Clone()
	}
	return &twin
}

// Visit calls f on n and on every value under it.
func (n *Node) Visit(f func(*Node)) {
	f(n)
	for _, item := range n.Items {
		item.Visit(f)
	}
	for _, e := range n.Entries {
		e.Value.Visit(f)
	}
}

// RemoveItems drops the unwanted items of a list. Those that stay keep their paths in messages.
func (p Place) RemoveItems(unwanted func(item Place) bool) {
	items := p.Items()
	if len(items) == 0 {
		return
	}
	p.Node.Items = nil
	for _, item := range items {
		if !unwanted(item) {
			p.Node.Items = append(p.Node.Items, item.Pinned())
		}
	}
}

// Overlay writes the map at from over n: maps merge, null removes, and
// anything else replaces.
func (n *Node) Overlay(d *Decoder, from Place) {
	old := make(map[string]*Node, len(n.Entries))
	for _, e := range n.Entries {
		old[e.Key] = e.Value
	}
	var added []Entry
	replaced := map[string]bool{}
	for _, e := range d.Entries(from) {
		if under := old[e.Key]; under != nil && under.Kind == Map && e.Value.Kind == Map {
			under.Overlay(d, from.Enter(e))
		} else {
			replaced[e.Key] = true
			if e.Value.Kind != Null {
				added = append(added, Entry{Key: e.Key, KeyAt: e.KeyAt, Value: from.Enter(e).Pinned()})
			}
		}
	}
	n.Entries = append(slices.DeleteFunc(n.Entries, func(e Entry) bool { return replaced[e.Key] }), added...)
}

// Child returns the map or list under key, which it makes at the place if it is missing.
func (n *Node) Child(key string, kind Kind, at Place) *Node {
	if n.Lookup(key) == nil {
		n.Set(key, at.Made(kind, ""))
	}
	return n.Lookup(key).Value
}

// Push appends an item to a list.
func (n *Node) Push(item *Node) { n.Items = append(n.Items, item) }

// Carry sets key to the value, if one is written.
func (n *Node) Carry(key string, from Place) {
	if from.Written() {
		n.Set(key, from.Pinned())
	}
}

// With sets key to text of the given kind, placed where n is, and returns n.
func (n *Node) With(key string, kind Kind, text string) *Node {
	n.Set(key, &Node{Position: n.Position, Kind: kind, Text: text, origin: n.origin})
	return n
}

// Take removes a field and returns it.
func (p Place) Take(key string) Place {
	at := p.Field(key)
	p.Node.Remove(key)
	return at
}

// RemoveExtensions drops a map's keys that start with x-. They are a place to keep YAML anchors, as in Compose.
func (n *Node) RemoveExtensions() {
	n.Entries = slices.DeleteFunc(n.Entries, func(e Entry) bool { return isExtension(e.Key) })
}

func isExtension(key string) bool { return strings.HasPrefix(key, "x-") }
