package manifest

import (
	"reflect"

	"podinit/internal/document"
)

// Problem is one thing wrong with a manifest, with its position.
type Problem = document.Problem

// Problems is an error that lists all that is wrong with a manifest.
type Problems = document.Problems

// A Compiler decodes the model from a native tree. It collects the apps and groups that are written in place as a
// group's members, which the pod lists with the others.
type Compiler struct {
	*document.Decoder
	// Dialect is Kubernetes for a tree that must be read as a cluster would read it.
	Dialect      Dialect
	inlineApps   []*App
	inlineGroups []*Group
	// variables are the options from which $(NAME) is filled in.
	variables Options
}

// NewCompiler returns a Compiler that reports to f.
func NewCompiler(f *document.Findings) *Compiler {
	d := &Compiler{Decoder: document.NewDecoder(f)}
	d.Custom, d.ExplainUnknown = d.decodeCustom, d.explainUnknown
	return d
}

// A selfDecoder is a type of the model that has written forms of its own.
type selfDecoder interface {
	decode(d *Compiler, at document.Place)
}

// decodeCustom decodes v if its kind alone does not say how it is written, and reports whether it did.
func (d *Compiler) decodeCustom(at document.Place, v reflect.Value) bool {
	switch target := v.Addr().Interface().(type) {
	case selfDecoder:
		target.decode(d, at)
	case Enum:
		// The API server cannot tell an empty string from a field that is left out.
		if d.Dialect == Kubernetes && at.Node.Kind == document.String && at.Node.Text == "" {
			return true
		}
		choice, err := parseEnum(target, d.Literal(at))
		d.Check(at, err)
		v.SetString(choice)
	case *[]byte:
		*target = d.content(at)
	default:
		return false
	}
	return true
}
