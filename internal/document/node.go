package document

import (
	"slices"
	"strconv"
)

// A Position is a line and a column, counted in characters from 1.
type Position struct{ Line, Column int }

// Kind is the type of a Node.
type Kind int

// The kinds of value. The scalars come before List and Map.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// A Node is a JSON or YAML value with its position.
type Node struct {
	Position
	Kind    Kind
	Text    string // a scalar, as written
	Bare    bool   // YAML without quotes
	Block   bool   // a YAML literal block, whose lines are the file's
	Secret  bool   // no message may repeat it
	Items   []*Node
	Entries []Entry

	origin *trail // set if a reader has moved or made the value
}

// An Entry is one key of a map with its value. A map keeps its entries in the order of the file.
type Entry struct {
	Key   string
	KeyAt Position
	Value *Node
	// Foreign hides from the decoder a field that another format's reader handles.
	Foreign bool
}

// HasOwn reports whether the user wrote the key here, rather than a reader having added it.
func (n *Node) HasOwn(key string) bool {
	e := n.Lookup(key)
	return e != nil && e.Value.origin == nil
}

// Has reports whether the map has any of the keys.
func (n *Node) Has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return n.Lookup(key) != nil })
}

// Lookup returns the entry for a key, or nil. It may be called on a nil Node.
func (n *Node) Lookup(key string) *Entry {
	if n == nil {
		return nil
	}
	for i := range n.Entries {
		if n.Entries[i].Key == key {
			return &n.Entries[i]
		}
	}
	return nil
}

// equals reports whether two values are the same, wherever they stand.
func (n *Node) equals(other *Node) bool {
	sameEntry := func(a, b Entry) bool { return a.Key == b.Key && a.Value.equals(b.Value) }
	return n.Kind == other.Kind && n.Text == other.Text &&
		slices.EqualFunc(n.Items, other.Items, (*Node).equals) && slices.EqualFunc(n.Entries, other.Entries, sameEntry)
}

// Describe names the value for an error message.
func (n *Node) Describe() string {
	const longest = 40
	if n.Secret && n.Kind != Null && n.Kind < List {
		return "a single value"
	}
	switch n.Kind {
	case Null:
		return "nothing"
	case List:
		return "a list"
	case Map:
		return "a map"
	case String:
		if runes := []rune(n.Text); len(runes) > longest {
			return "the string " + strconv.Quote(string(runes[:longest])+"...")
		}
		return "the string " + strconv.Quote(n.Text)
	default:
		return n.Text
	}
}
