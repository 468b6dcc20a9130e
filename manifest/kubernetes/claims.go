package kubernetes

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// A storageRequest is what a PersistentVolumeClaim asks for, or what a PersistentVolume offers.
type storageRequest struct {
	*Object
	class string
	modes []string
	bytes int64
}

func readStorage(o *Object) storageRequest {
	spec := o.At.Field("spec")
	s := storageRequest{Object: o, class: spec.Field("storageClassName").Text()}
	for _, mode := range spec.Field("accessModes").Items() {
		s.modes = append(s.modes, mode.Text())
	}
	size := spec.Field("capacity").Field("storage")
	if o.Kind == "PersistentVolumeClaim" {
		size = spec.Field("resources").Field("requests").Field("storage")
	}
	s.bytes = manifest.Quantity(size.Text()).Value()
	return s
}

// readClaim applies the claim's object, which need not be given, and that of the volume it is bound to.
func (r *PodReader) readClaim(at document.Place, volume *manifest.Volume) {
	claim := volume.PersistentVolumeClaim
	name := at.Field("persistentVolumeClaim").Field("claimName")
	o := r.find(name, "PersistentVolumeClaim", claim.ClaimName)
	if o == nil {
		o = &Object{Kind: "PersistentVolumeClaim", name: claim.ClaimName, At: name}
	} else {
		mode := ReadAccessMode(r.Filter, r.filterObject(o).Field("spec").Field("accessModes"))
		claim.Declared = claim.AccessMode == ""
		claim.AccessMode = cmp.Or(claim.AccessMode, mode)
	}
	if bound := r.bind(name, o); bound != nil {
		r.Used[bound] = true
		r.mountBound(at, volume, bound)
	}
}

// filterObject accounts for an object's fields. It returns a copy, since the
// filter edits the tree and another pod may use the object.
func (r *PodReader) filterObject(o *Object) document.Place {
	at := o.At
	at.Node = at.Node.Clone()
	s := NewFilter(&document.Findings{File: o.At.File()}, r.Table, r.Lenient)
	s.Walk(at, o.Kind)
	r.Add(s.Findings)
	for _, path := range s.Irrelevant {
		r.Irrelevant = append(r.Irrelevant, o.String()+" "+path)
	}
	return at
}

// ReadAccessMode gives the mode that decides who may share the claim. It is empty
// for the two that let the pods of one node share it anyway.
func ReadAccessMode(r *format.Filter, list document.Place) (mode manifest.AccessMode) {
	known := []string{"ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"}
	if list.Written() && !r.Expect(list, document.List, "a list") {
		return ""
	}
	for _, item := range list.Items() {
		switch word := item.Text(); {
		case !slices.Contains(known, word):
			r.Errorf(item, "%q is not one of %s%s", word, strings.Join(known, ", "), document.DidYouMean(word, known))
		case word == string(manifest.ReadWriteOncePod) && len(list.Items()) > 1:
			r.Errorf(item, "cannot be combined with another access mode")
		case word == string(manifest.ReadWriteOncePod), word == string(manifest.ReadWriteMany):
			mode = manifest.AccessMode(word)
		}
	}
	return mode
}

// bind finds the claim's PersistentVolume, or nil for a claim that is a directory of the state root.
func (r *PodReader) bind(at document.Place, claim *Object) *Object {
	if named := claim.At.Field("spec").Field("volumeName"); named.Text() != "" {
		bound := r.find(named, "PersistentVolume", named.Text())
		// A cluster gives this prefix to the volumes that it provisions, and `kubectl get` prints it.
		if bound == nil && !strings.HasPrefix(named.Text(), "pvc-") {
			r.Reject(named, "there is no PersistentVolume "+document.Displayable(named.Text())+
				"; give its file too, or remove this field to keep the claim under the state root", false)
		}
		return bound
	}
	if reserved := r.reservedFor(claim); reserved != nil || claim.In == nil {
		return reserved
	}
	// A cluster remembers its choice. Here it is made at each start, so it must be the only one.
	best := r.bestFits(claim)
	if len(best) > 1 {
		r.Errorf(at, "%s fits %s alike; choose one with the claim's `volumeName`", claim, listObjects(best))
	}
	if len(best) != 1 {
		return nil
	}
	for _, rival := range r.Others {
		if rival != claim && r.seeksVolume(rival) && slices.Contains(r.bestFits(rival), best[0]) {
			r.Errorf(at, "%s and %s both fit %s; give each claim a `volumeName`", claim, rival, best[0])
		}
	}
	return best[0]
}

func (r *PodReader) seeksVolume(o *Object) bool {
	return o.Kind == "PersistentVolumeClaim" && o.At.Field("spec").Field("volumeName").Text() == "" &&
		r.reservedFor(o) == nil
}

// reservedFor finds the volume whose claimRef names the claim.
func (r *PodReader) reservedFor(claim *Object) *Object {
	namespace := cmp.Or(claim.Namespace, r.Self.Namespace)
	for _, o := range r.Others {
		if o.Kind != "PersistentVolume" {
			continue
		}
		ref := o.At.Field("spec").Field("claimRef")
		inNamespace := namespace == "" || slices.Contains([]string{"", namespace}, ref.Field("namespace").Text())
		if ref.Field("name").Text() == claim.name && inNamespace {
			return o
		}
	}
	return nil
}

// bestFits lists the smallest of the free volumes that satisfy the claim, as Kubernetes' binder chooses.
func (r *PodReader) bestFits(claim *Object) (best []*Object) {
	wanted := readStorage(claim)
	var smallest int64
	for _, o := range r.Others {
		if o.Kind != "PersistentVolume" || !r.isFree(o) || !r.satisfies(readStorage(o), wanted) {
			continue
		}
		switch size := readStorage(o).bytes; {
		case best == nil || size < smallest:
			best, smallest = []*Object{o}, size
		case size == smallest:
			best = append(best, o)
		}
	}
	return best
}

func (r *PodReader) isFree(volume *Object) bool {
	namesIt := func(o *Object) bool {
		return o.Kind == "PersistentVolumeClaim" && o.At.Field("spec").Field("volumeName").Text() == volume.name
	}
	return volume.At.Field("spec").Field("claimRef").Field("name").Text() == "" &&
		!slices.ContainsFunc(r.Others, namesIt)
}

func (r *PodReader) satisfies(offer, wanted storageRequest) bool {
	lacks := func(mode string) bool { return !slices.Contains(offer.modes, mode) }
	if offer.class != wanted.class || offer.bytes < wanted.bytes || slices.ContainsFunc(wanted.modes, lacks) {
		return false
	}
	var selector manifest.LabelSelector
	r.Decode(wanted.At.Field("spec").Field("selector"), &selector)
	labels := r.TextMap(offer.At.Field("metadata").Field("labels"))
	fails := func(q manifest.LabelRequirement) bool { return !q.Matches(labels) }
	return manifest.HasLabels(labels, selector.MatchLabels) && !slices.ContainsFunc(selector.MatchExpressions, fails)
}

// mountBound turns the pod's volume into the host path of its claim's PersistentVolume.
func (r *PodReader) mountBound(at document.Place, volume *manifest.Volume, bound *Object) {
	spec := r.filterObject(bound).Field("spec")
	source := spec.FirstOf("hostPath", "local")
	if !source.Written() {
		// The filter has reported any other source.
		return
	}
	claim := volume.PersistentVolumeClaim
	claim.Local = !spec.Field("hostPath").Written()
	host := &manifest.HostPath{Path: source.Field("path").Text()}
	r.Decode(source.Field("type"), &host.Type)
	if claim.Local {
		host.Type = "Directory"
	}
	if host.Path != "" && !filepath.IsAbs(host.Path) {
		host.Path = filepath.Join(bound.In.Dir, host.Path)
	}
	volume.HostPath, volume.BoundClaim, volume.PersistentVolumeClaim = host, claim, nil
	at.Node.Remove("persistentVolumeClaim")
	at.Node.Alias("hostPath", source)
	for _, app := range r.Result.Apps {
		for i := range app.VolumeMounts {
			if mount := &app.VolumeMounts[i]; mount.Name == volume.Name && claim.ReadOnly {
				mount.ReadOnly = true
			}
		}
	}
}

// warnOfUnboundVolumes speaks where a claim became a new directory although the files offer a volume.
func (r *PodReader) warnOfUnboundVolumes() {
	unbound := slices.IndexFunc(r.Result.Volumes,
		func(v manifest.Volume) bool { return v.PersistentVolumeClaim != nil })
	if unbound < 0 {
		return
	}
	for _, o := range r.Others {
		wanted := func(claim *Object) bool { return r.seeksVolume(claim) && slices.Contains(r.bestFits(claim), o) }
		if o.Kind == "PersistentVolume" && r.isFree(o) && !slices.ContainsFunc(r.Others, wanted) {
			r.Warnf(
				o.At.Field("kind"),
				"%s fits no claim by its class, size, access modes and labels, so claim %s is a "+
					"directory under the state root; a claim's `volumeName` would bind it",
				o,
				r.Result.Volumes[unbound].PersistentVolumeClaim.ClaimName,
			)
		}
	}
}
