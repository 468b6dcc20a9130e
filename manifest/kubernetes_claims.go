package manifest

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
)

// A storageRequest is what a PersistentVolumeClaim asks for, or what a PersistentVolume offers.
type storageRequest struct {
	*object
	class string
	modes []string
	bytes int64
}

func readStorage(o *object) storageRequest {
	spec := o.at.Field("spec")
	s := storageRequest{object: o, class: spec.Field("storageClassName").Text()}
	for _, mode := range spec.Field("accessModes").Items() {
		s.modes = append(s.modes, mode.Text())
	}
	size := spec.Field("capacity").Field("storage")
	if o.kind == "PersistentVolumeClaim" {
		size = spec.Field("resources").Field("requests").Field("storage")
	}
	s.bytes = Quantity(size.Text()).Value()
	return s
}

// readClaim applies the claim's object, which need not be given, and that of the volume it is bound to.
func (r *podReader) readClaim(at document.Place, volume *Volume) {
	claim := volume.PersistentVolumeClaim
	name := at.Field("persistentVolumeClaim").Field("claimName")
	o := r.find(name, "PersistentVolumeClaim", claim.ClaimName)
	if o == nil {
		o = &object{kind: "PersistentVolumeClaim", name: claim.ClaimName, at: name}
	} else {
		mode := r.accessMode(r.screenObject(o).Field("spec").Field("accessModes"))
		claim.Declared = claim.AccessMode == ""
		claim.AccessMode = cmp.Or(claim.AccessMode, mode)
	}
	if bound := r.bind(name, o); bound != nil {
		r.used[bound] = true
		r.mountBound(at, volume, bound)
	}
}

// screenObject accounts for an object's fields. It returns a copy, since the
// screen edits the tree and another pod may use the object.
func (r *podReader) screenObject(o *object) document.Place {
	at := o.at
	at.Node = at.Node.Clone()
	s := newScreen(&document.Findings{File: o.at.File}, r.sections, r.lenient)
	s.walk(at, o.kind)
	r.Add(s.Findings)
	for _, path := range s.irrelevant {
		r.irrelevant = append(r.irrelevant, o.String()+" "+path)
	}
	return at
}

// accessMode gives the mode that decides who may share the claim. It is empty
// for the two that let the pods of one node share it anyway.
func (r *podReader) accessMode(list document.Place) (mode AccessMode) {
	known := []string{string(ReadWriteOnce), string(ReadWriteOncePod), string(ReadWriteMany), "ReadOnlyMany"}
	if list.Written() && !r.Expect(list, document.List, "a list") {
		return ""
	}
	for _, item := range list.Items() {
		switch word := item.Text(); {
		case !slices.Contains(known, word):
			r.Errorf(item, "%q is not one of %s%s", word, strings.Join(known, ", "), document.DidYouMean(word, known))
		case word == string(ReadWriteOncePod) && len(list.Items()) > 1:
			r.Errorf(item, "cannot be combined with another access mode")
		case word == string(ReadWriteOncePod), word == string(ReadWriteMany):
			mode = AccessMode(word)
		}
	}
	return mode
}

// bind finds the claim's PersistentVolume, or nil for a claim that is a directory of the state root.
func (r *podReader) bind(at document.Place, claim *object) *object {
	if named := claim.at.Field("spec").Field("volumeName"); named.Text() != "" {
		bound := r.find(named, "PersistentVolume", named.Text())
		// A cluster gives this prefix to the volumes that it provisions, and `kubectl get` prints it.
		if bound == nil && !strings.HasPrefix(named.Text(), "pvc-") {
			r.reject(named, "there is no PersistentVolume "+document.Displayable(named.Text())+
				"; give its file too, or remove this field to keep the claim under the state root", false)
		}
		return bound
	}
	if reserved := r.reservedFor(claim); reserved != nil || claim.in == nil {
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
	for _, rival := range r.others {
		if rival != claim && r.seeksVolume(rival) && slices.Contains(r.bestFits(rival), best[0]) {
			r.Errorf(at, "%s and %s both fit %s; give each claim a `volumeName`", claim, rival, best[0])
		}
	}
	return best[0]
}

func (r *podReader) seeksVolume(o *object) bool {
	return o.kind == "PersistentVolumeClaim" && o.at.Field("spec").Field("volumeName").Text() == "" &&
		r.reservedFor(o) == nil
}

// reservedFor finds the volume whose claimRef names the claim.
func (r *podReader) reservedFor(claim *object) *object {
	namespace := cmp.Or(claim.namespace, r.self.namespace)
	for _, o := range r.others {
		if o.kind != "PersistentVolume" {
			continue
		}
		ref := o.at.Field("spec").Field("claimRef")
		inNamespace := namespace == "" || slices.Contains([]string{"", namespace}, ref.Field("namespace").Text())
		if ref.Field("name").Text() == claim.name && inNamespace {
			return o
		}
	}
	return nil
}

// bestFits lists the smallest of the free volumes that satisfy the claim, as Kubernetes' binder chooses.
func (r *podReader) bestFits(claim *object) (best []*object) {
	wanted := readStorage(claim)
	var smallest int64
	for _, o := range r.others {
		if o.kind != "PersistentVolume" || !r.isFree(o) || !r.satisfies(readStorage(o), wanted) {
			continue
		}
		switch size := readStorage(o).bytes; {
		case best == nil || size < smallest:
			best, smallest = []*object{o}, size
		case size == smallest:
			best = append(best, o)
		}
	}
	return best
}

func (r *podReader) isFree(volume *object) bool {
	namesIt := func(o *object) bool {
		return o.kind == "PersistentVolumeClaim" && o.at.Field("spec").Field("volumeName").Text() == volume.name
	}
	return volume.at.Field("spec").Field("claimRef").Field("name").Text() == "" &&
		!slices.ContainsFunc(r.others, namesIt)
}

func (r *podReader) satisfies(offer, wanted storageRequest) bool {
	lacks := func(mode string) bool { return !slices.Contains(offer.modes, mode) }
	if offer.class != wanted.class || offer.bytes < wanted.bytes || slices.ContainsFunc(wanted.modes, lacks) {
		return false
	}
	var selector LabelSelector
	r.Decode(wanted.at.Field("spec").Field("selector"), &selector)
	labels := r.textMap(offer.at.Field("metadata").Field("labels"))
	fails := func(q LabelRequirement) bool { return !q.matches(labels) }
	return hasLabels(labels, selector.MatchLabels) && !slices.ContainsFunc(selector.MatchExpressions, fails)
}

// mountBound turns the pod's volume into the host path of its claim's PersistentVolume.
func (r *podReader) mountBound(at document.Place, volume *Volume, bound *object) {
	spec := r.screenObject(bound).Field("spec")
	source := spec.Field("hostPath", "local")
	if !source.Written() {
		// The screen has reported any other source.
		return
	}
	claim := volume.PersistentVolumeClaim
	claim.Local = !spec.Field("hostPath").Written()
	host := &HostPath{Path: source.Field("path").Text()}
	r.Decode(source.Field("type"), &host.Type)
	if claim.Local {
		host.Type = "Directory"
	}
	if host.Path != "" && !filepath.IsAbs(host.Path) {
		host.Path = filepath.Join(bound.in.Dir, host.Path)
	}
	volume.HostPath, volume.BoundClaim, volume.PersistentVolumeClaim = host, claim, nil
	at.Node.Remove("persistentVolumeClaim")
	at.Node.Alias("hostPath", source)
	for _, app := range r.pod.Apps {
		for i := range app.VolumeMounts {
			if mount := &app.VolumeMounts[i]; mount.Name == volume.Name && claim.ReadOnly {
				mount.ReadOnly = true
			}
		}
	}
}

// warnOfUnboundVolumes speaks where a claim became a new directory although the files offer a volume.
func (r *podReader) warnOfUnboundVolumes() {
	unbound := slices.IndexFunc(r.pod.Volumes, func(v Volume) bool { return v.PersistentVolumeClaim != nil })
	if unbound < 0 {
		return
	}
	for _, o := range r.others {
		wanted := func(claim *object) bool { return r.seeksVolume(claim) && slices.Contains(r.bestFits(claim), o) }
		if o.kind == "PersistentVolume" && r.isFree(o) && !slices.ContainsFunc(r.others, wanted) {
			r.Warnf(
				o.at.Field("kind"),
				"%s fits no claim by its class, size, access modes and labels, so claim %s is a "+
					"directory under the state root; a claim's `volumeName` would bind it",
				o,
				r.pod.Volumes[unbound].PersistentVolumeClaim.ClaimName,
			)
		}
	}
}
