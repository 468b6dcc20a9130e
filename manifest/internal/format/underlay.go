package format

import (
	"slices"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
)

// CarryVerbatim is Node.Carry for text, or a list of it, in a format that has no $(VAR).
func CarryVerbatim(n *document.Node, key string, from document.Place) {
	if from.Written() {
		from.Node.Visit(func(word *document.Node) { word.Text = manifest.Verbatim(word.Text) })
		n.Carry(key, from)
	}
}

// Underlay gives the map at p what it lacks of base, which a reader has made.
// Variables, mounts and the like add up, with those of base first.
func Underlay(p document.Place, base *document.Node) {
	for _, e := range base.Entries {
		own := p.Field(e.Key)
		adds := slices.Contains([]string{"env", "ports", "volumes", "volumeMounts", "sysctls"}, e.Key)
		if e.Key == "env" && own.Written() && own.Node.Kind == document.Map {
			own.Node = EnvAsList(own)
		}
		switch {
		case !own.Written():
			p.Node.Set(e.Key, e.Value)
		case own.Node.Kind == document.Map && e.Value.Kind == document.Map:
			Underlay(own, e.Value)
		case own.Node.Kind == document.List && adds:
			for _, item := range own.Items() {
				e.Value.Push(item.Pinned())
			}
			p.Node.Set(e.Key, e.Value)
		}
	}
}

// EnvAsList turns an `env` that is written as a map into a list of names and values.
func EnvAsList(p document.Place) *document.Node {
	list := p.Made(document.List, "")
	for i := range p.Node.Entries {
		at := p.Index(i)
		variable := at.Made(document.Map, "").With("name", document.String, p.Node.Entries[i].Key)
		variable.Set("value", at.Pinned())
		list.Push(variable)
	}
	return list
}

// SharesAsCPU returns the request that gives the cgroup those shares.
func SharesAsCPU(d *document.Decoder, shares document.Place) *document.Node {
	const least, most = 2, 262144
	return shares.Made(document.String, strconv.FormatInt((d.Integer(shares, least, most)*1000+1023)/1024, 10)+"m")
}

// ReadSysctls turns a map into the native list.
func ReadSysctls(d *document.Decoder, security *document.Node, values document.Place) {
	for _, e := range d.Entries(values) {
		sysctl := document.KeyPlace(values, e).Made(document.Map, "").With("name", document.String, e.Key)
		sysctl.Set("value", values.Enter(e).Pinned())
		security.Child("sysctls", document.List, values).Push(sysctl)
	}
}
