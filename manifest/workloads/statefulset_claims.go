package workloads

import (
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
)

// addClaims reads the volumeClaimTemplates, and writes a volume for each into the pod's spec. As in Kubernetes,
// that takes the place of a volume of the same name.
func (r *reader) addClaims(list, podSpec document.Place, podName string) (claims []manifest.ClaimTemplate) {
	for _, item := range r.Maps(list) {
		name, modes := item.Field("metadata").Field("name"), item.Field("spec").Field("accessModes")
		claim := manifest.ClaimTemplate{Name: name.Text(), AccessMode: kubernetes.ReadAccessMode(r.Filter, modes)}
		switch {
		case claim.Name == "":
			r.Errorf(name, "is required: the name of the volume that the containers mount")
		case !manifest.IsName(claim.Name):
			r.Errorf(name, "%q is not a valid name: use lower-case letters, digits and inner hyphens", claim.Name)
		case hasTemplate(claims, claim.Name):
			r.Errorf(name, "another template is named %q", claim.Name)
		default:
			claims = append(claims, claim)
			addClaimVolume(podSpec, name, claim, podName)
		}
	}
	return claims
}

func hasTemplate(claims []manifest.ClaimTemplate, name string) bool {
	return slices.ContainsFunc(claims, func(c manifest.ClaimTemplate) bool { return c.Name == name })
}

// addClaimVolume adds the volume of one claim template. Messages about it point at the template's name.
func addClaimVolume(podSpec, name document.Place, claim manifest.ClaimTemplate, podName string) {
	if !podSpec.IsMap() {
		return
	}
	if !podSpec.Field("volumes").Written() {
		podSpec.Node.Set("volumes", name.Made(document.List, ""))
	}
	source := name.Made(document.Map, "").With("claimName", document.String, claim.Name+"-"+podName)
	if claim.AccessMode != "" {
		source.With("accessMode", document.String, string(claim.AccessMode))
	}
	volume := name.Made(document.Map, "").With("name", document.String, claim.Name)
	volume.Set("persistentVolumeClaim", source)
	volumes := podSpec.Field("volumes")
	volumes.RemoveItems(func(other document.Place) bool { return other.Field("name").Text() == claim.Name })
	if volumes.Node.Kind == document.List {
		volumes.Node.Push(volume)
	}
}

// markOwnClaims marks the claims that are the pod's alone, and counts the objects of every ordinal's claims as used.
func (r *reader) markOwnClaims(claims []manifest.ClaimTemplate, pod *manifest.Pod) {
	for _, volume := range pod.Volumes {
		if claim := volume.Claim(); claim != nil && hasTemplate(claims, volume.Name) {
			claim.PerPod = true
		}
	}
	for _, o := range r.bindings(claims) {
		r.pods.Used[o] = true
	}
}

// noteBindings makes the objects that bind any ordinal's claims part of the sample, and so of the revision.
// Otherwise an apply that changed only those of a later ordinal would count as no change.
func (r *reader) noteBindings(claims []manifest.ClaimTemplate) {
	var text []byte
	for _, o := range r.bindings(claims) {
		text = o.At.Field("spec").Node.AppendJSON(append(text, o.String()...))
	}
	if text != nil {
		r.replica.Annotations = map[string]string{"podinit/bindings": string(text)}
	}
}

// bindings lists the PersistentVolumeClaims among the files that are of one of the set's ordinals, and the
// PersistentVolumes that those may be bound to.
func (r *reader) bindings(claims []manifest.ClaimTemplate) []*kubernetes.Object {
	isOwn := func(name document.Place) bool {
		return slices.ContainsFunc(claims, func(c manifest.ClaimTemplate) bool {
			digits, found := strings.CutPrefix(name.Text(), c.Name+"-"+r.w.Name+"-")
			_, err := strconv.Atoi(digits)
			return found && err == nil
		})
	}
	var declared, reserved, unreserved []*kubernetes.Object
	for _, in := range r.all {
		for _, o := range in.Objects {
			switch claimRef := o.At.Field("spec").Field("claimRef").Field("name"); {
			case !o.At.Field("spec").Written():
			case o.Kind == "PersistentVolumeClaim" && isOwn(o.At.Field("metadata").Field("name")):
				declared = append(declared, o)
			case o.Kind == "PersistentVolume" && isOwn(claimRef):
				reserved = append(reserved, o)
			case o.Kind == "PersistentVolume" && claimRef.Text() == "":
				unreserved = append(unreserved, o)
			}
		}
	}
	if declared == nil {
		return reserved
	}
	return slices.Concat(declared, reserved, unreserved)
}
