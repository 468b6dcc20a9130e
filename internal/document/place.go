package document

import (
	"strconv"
	"strings"
)

// A Place is a field's path and where the file has it. For a field that is not written, Node is nil and the
// position is that of the nearest thing around it.
type Place struct {
	File, Path string
	Position
	Node *Node
}

// Field steps into a map, by the first of the spellings that is written.
func (p Place) Field(spellings ...string) Place {
	for _, name := range spellings {
		if e := p.Node.Lookup(name); e != nil && e.Value.Kind != Null {
			return p.Enter(e)
		}
	}
	if e := p.Node.Lookup(spellings[0]); e != nil {
		return p.Enter(e)
	}
	return Place{File: p.File, Path: JoinPath(p.Path, spellings[0]), Position: p.Position}
}

// Enter steps into an entry of a map. The position is that of a scalar itself, but that of the key for anything
// else, which in YAML may start lines below.
func (p Place) Enter(e *Entry) Place {
	at := Place{File: p.File, Path: JoinPath(p.Path, e.Key), Position: e.Value.Position, Node: e.Value}
	if kind := e.Value.Kind; kind == List || kind == Map || kind == Null {
		at.Position = e.KeyAt
	}
	return at.traced()
}

// traced follows a value back to where the user wrote it.
func (p Place) traced() Place {
	if from := p.Node.Origin; from != nil {
		p.File, p.Path = from.File, from.Path
	}
	return p
}

// Index steps into the i-th item of a list, or the i-th entry of a map.
func (p Place) Index(i int) Place {
	item := Place{File: p.File, Path: p.Path + "[" + strconv.Itoa(i) + "]", Position: p.Position}
	if p.Node != nil && i < len(p.Node.Items) {
		item.Node = p.Node.Items[i]
		item.Position = item.Node.Position
		return item.traced()
	} else if p.Node != nil && i < len(p.Node.Entries) {
		return p.Enter(&p.Node.Entries[i])
	}
	return item
}

// Written reports whether there is a value here other than null.
func (p Place) Written() bool { return p.Node != nil && p.Node.Kind != Null }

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

// KeyPlace returns the place of an entry's key, for a message about the key rather than its value.
func KeyPlace(parent Place, e *Entry) Place {
	at := parent.Enter(e)
	at.Position, at.Node = e.KeyAt, nil
	return at
}
