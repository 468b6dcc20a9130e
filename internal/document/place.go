package document

import (
	"strconv"
	"strings"
)

// A Place is a value of a document together with what a message needs to point at it: the file, the field's path and
// the position. For a field that is not written, Node is nil and the position is that of the nearest thing around it.
//
// It is two words so that it stays in registers. Readers handle thousands of them, and a larger one makes their code
// much larger.
type Place struct {
	Node  *Node
	trail *trail
}

// A trail is the immutable way from a file's root to a value. A path is spelled out only when it is asked for.
type trail struct {
	Position
	file string
	// parent is nil at the root, whose path is empty. From the parent, the way leads to an item of a list if index is
	// at least 0, and otherwise to a key.
	parent *trail
	key    string
	index  int
}

// Root returns the place of a whole document.
func Root(file string, n *Node) Place { return Place{n, &trail{Position: n.Position, file: file}} }

// where returns a root of no file for the zero Place.
func (p Place) where() *trail {
	if p.trail == nil {
		return &trail{}
	}
	return p.trail
}

// File names the file in which the value was written.
func (p Place) File() string { return p.where().file }

// Position says where in its file the value is.
func (p Place) Position() Position { return p.where().Position }

// Path is as in "apps[0].name".
func (p Place) Path() string { return p.where().path() }

func (t *trail) path() string {
	switch {
	case t.parent == nil:
		return ""
	case t.index >= 0:
		return t.parent.path() + "[" + strconv.Itoa(t.index) + "]"
	default:
		return JoinPath(t.parent.path(), t.key)
	}
}

// MovedTo returns the same field at another position.
func (p Place) MovedTo(position Position) Place {
	moved := *p.where()
	moved.Position = position
	return Place{p.Node, &moved}
}

// step returns the place of n under p, or where the user wrote n if a reader has moved it here.
func (p Place) step(n *Node, key string, index int, position Position) Place {
	if n != nil && n.origin != nil {
		return Place{n, n.origin}.MovedTo(position)
	}
	parent := p.where()
	return Place{n, &trail{Position: position, file: parent.file, parent: parent, key: key, index: index}}
}

// Field steps into a map.
func (p Place) Field(name string) Place {
	if e := p.Node.Lookup(name); e != nil {
		return p.Enter(e)
	}
	return p.step(nil, name, -1, p.Position())
}

// FirstOf steps into a map by the first of the names that is written, or else by the first of all.
func (p Place) FirstOf(names ...string) Place {
	for _, name := range names {
		if e := p.Node.Lookup(name); e != nil && e.Value.Kind != Null {
			return p.Enter(e)
		}
	}
	return p.Field(names[0])
}

// Enter steps into an entry of a map. The position is that of a scalar itself, but that of the key for anything
// else, which in YAML may start lines below.
func (p Place) Enter(e *Entry) Place {
	position := e.Value.Position
	if kind := e.Value.Kind; kind == List || kind == Map || kind == Null {
		position = e.KeyAt
	}
	return p.step(e.Value, e.Key, -1, position)
}

// Index steps into the i-th item of a list, or the i-th entry of a map.
func (p Place) Index(i int) Place {
	switch n := p.Node; {
	case n != nil && i < len(n.Items):
		return p.step(n.Items[i], "", i, n.Items[i].Position)
	case n != nil && i < len(n.Entries):
		return p.Enter(&n.Entries[i])
	default:
		return p.step(nil, "", i, p.Position())
	}
}

// KeyPlace returns the place of an entry's key, for a message about the key rather than its value.
func KeyPlace(parent Place, e *Entry) Place {
	return Place{trail: parent.step(e.Value, e.Key, -1, e.KeyAt).trail}
}

// Written reports whether there is a value here other than null.
func (p Place) Written() bool { return p.Node != nil && p.Node.Kind != Null }

// IsMap reports whether there is a map here.
func (p Place) IsMap() bool { return p.Node != nil && p.Node.Kind == Map }

// Items returns the places of a list's items.
func (p Place) Items() []Place {
	if p.Node == nil {
		return nil
	}
	items := make([]Place, len(p.Node.Items))
	for i := range items {
		items[i] = p.Index(i)
	}
	return items
}

// Text returns a scalar as written, and "" for anything else.
func (p Place) Text() string {
	if !p.Written() {
		return ""
	}
	return p.Node.Text
}

// JoinPath adds a key to a field's path, in quotes unless it is a word of printable ASCII.
func JoinPath(parent, name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		name = strconv.Quote(name)
	}
	if parent == "" {
		return name
	}
	return parent + "." + name
}
