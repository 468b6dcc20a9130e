package manifest

import (
	"slices"

	"podinit/internal/document"
)

// carryVerbatim is carry for text, or a list of it, in a format that has no $(VAR).
func carryVerbatim(n *document.Node, key string, from document.Place) {
	if from.Written() {
		from.Node.Visit(func(word *document.Node) { word.Text = verbatim(word.Text) })
		n.Carry(key, from)
	}
}

// underlay gives the map at p what it lacks of base, which a reader has made.
// Variables, mounts and the like add up, with those of base first.
func underlay(p document.Place, base *document.Node) {
	for _, e := range base.Entries {
		own := p.Field(e.Key)
		adds := slices.Contains([]string{"env", "ports", "volumes", "volumeMounts", "sysctls"}, e.Key)
		if e.Key == "env" && own.Written() && own.Node.Kind == document.Map {
			own.Node = envAsList(own)
		}
		switch {
		case !own.Written():
			p.Node.Set(e.Key, e.Value)
		case own.Node.Kind == document.Map && e.Value.Kind == document.Map:
			underlay(own, e.Value)
		case own.Node.Kind == document.List && adds:
			for _, item := range own.Items() {
				e.Value.Push(item.Pinned())
			}
			p.Node.Set(e.Key, e.Value)
		}
	}
}

func envAsList(p document.Place) *document.Node {
	list := p.Made(document.List, "")
	for i := range p.Node.Entries {
		at := p.Index(i)
		variable := at.Made(document.Map, "").With("name", document.String, p.Node.Entries[i].Key)
		variable.Set("value", at.Pinned())
		list.Push(variable)
	}
	return list
}
