package kubernetes

import (
	"cmp"
	"slices"

	"podinit/internal/document"
)

// find returns the object that the pod names, or nil. An object with no
// namespace is in any, as with `kubectl apply -n`.
func (r *PodReader) find(at document.Place, kind, name string) *Object {
	found := slices.DeleteFunc(slices.Clone(r.objects[kind+"/"+name]), func(o *Object) bool {
		return o.Namespace != "" && r.Self.Namespace != "" && o.Namespace != r.Self.Namespace
	})
	if len(found) > 1 {
		// Each file of a workload may bring an object of the same name for itself.
		near := slices.DeleteFunc(slices.Clone(found), func(o *Object) bool { return r.ofOtherWorkload[o.In] })
		if len(near) > 0 {
			found = near
		}
	}
	if len(found) == 0 {
		return nil
	}
	if len(found) > 1 {
		r.Errorf(at, "%s is defined twice, at %s:%d and %s:%d; keep one", found[0], found[0].At.File(),
			found[0].At.Position().Line, found[1].At.File(), found[1].At.Position().Line)
	}
	r.Used[found[0]] = true
	return found[0]
}

// require is find for a ConfigMap or Secret, and reports one that is missing.
func (r *PodReader) require(at document.Place, kind string, optional bool) *Object {
	name := at.Text()
	if name == "" {
		r.Errorf(at, "is required: the name of a %s", kind)
		return nil
	}
	o := r.find(at, kind, name)
	if o != nil || optional || r.Full() {
		return o
	}
	if elsewhere := r.objects[kind+"/"+name]; len(elsewhere) > 0 {
		r.Errorf(at, "%s %q is in the namespace %q, and the pod is in %q", kind, name, elsewhere[0].Namespace,
			r.Self.Namespace)
		return nil
	}
	var names []string
	for _, other := range r.Others {
		if other.Kind == kind {
			names = append(names, other.name)
		}
	}
	r.Errorf(at, "there is no %s %q%s", kind, name,
		cmp.Or(document.DidYouMean(name, names), "; give its file too, or set `optional: true`"))
	return nil
}

// AccountForOthers names the objects that the pod makes no use of.
func (r *PodReader) AccountForOthers() {
	for _, o := range r.Others {
		switch {
		case r.Used[o] || r.ofOtherWorkload[o.In]:
		case o.Kind == "NetworkPolicy" || o.Kind == "LimitRange" || o.Kind == "ResourceQuota":
			r.Warnf(o.At.Field("kind"), "%s is not enforced", o)
		case o.Kind == "Ingress":
			r.Warnf(o.At.Field("kind"), "%s is not served, since podinit routes no requests by host or path; "+
				"publish the port behind it with -p, as in `-p 8080:80`", o)
		default:
			r.Irrelevant = append(r.Irrelevant, o.String())
		}
	}
}
