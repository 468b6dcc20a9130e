package workloads

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"path"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// This file makes the pods of a Compose service from its template. Package compose makes the template.

// ComposeSample compiles the native manifest of a Compose service, which is written at a place. The sample has no
// Workload yet.
func ComposeSample(
	f *document.Findings, at document.Place, t *manifest.ComposeTemplate, opts manifest.Options,
) *manifest.Pod {
	return composePod(f, at, t, opts, Instance{})
}

func composePod(
	f *document.Findings, at document.Place, t *manifest.ComposeTemplate, opts manifest.Options, instance Instance,
) *manifest.Pod {
	d := manifest.NewCompiler(f)
	pod := d.Pod(at)
	pod.Dialect, pod.Container, pod.NoServiceLinks = manifest.Compose, new(t.Container), true
	pod.Container.Files = instance.Files
	if instance.uid != "" {
		pod.UID = instance.uid
	}
	opts.Name, opts.Timeout, opts.Hold = instance.Name, nil, false
	if !d.Prepare(pod, "/", opts) {
		return pod
	}
	replica := max(instance.Index, 1)
	if pod.Hostname == "" && !pod.HostNetwork {
		// A replacement that starts first has another name, but is the same replica.
		pod.Hostname = t.PodName(replica)
	}
	for _, attachment := range t.Attachments {
		attachment.Aliases = append(slices.Clone(attachment.Aliases), pod.Hostname)
		if t.AliasPrefix != "" {
			attachment.Aliases = append(attachment.Aliases, t.AliasPrefix+"-"+strconv.Itoa(replica))
		}
		pod.Attachments = append(pod.Attachments, attachment)
	}
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && pod.Container.Volume(volume.Name).External {
			claim.Namespace = manifest.DefaultNamespace
		}
	}
	pod.Complete(f, t.Container.Service, opts, nil)
	return pod
}

// compileCompose is Compile for a Compose service.
func compileCompose(t *manifest.Template) (*Revision, error) {
	if t.Compose.Version > manifest.ComposeTemplateVersion {
		return nil, errors.New("the stored template was made by a newer podinit; use that one")
	}
	r := &Revision{Template: t, native: format.Parse(manifest.Source{File: t.Name, Text: t.Compose.Pod})}
	if !r.native.IsOneMap() {
		return nil, errors.New("the stored template is damaged; apply the workload again")
	}
	var err error
	r.Sample, _, err = r.instantiate(Instance{uid: sampleUID}, manifest.Options{SkipFiles: true})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// instantiateCompose makes one of the service's pods, or with no name in the instance a sample.
func (r *Revision) instantiateCompose(instance Instance, opts manifest.Options) (*manifest.Pod, error) {
	f := &document.Findings{File: r.Template.Name}
	pod := composePod(f, document.Root(f.File, r.native.Root.Node.Clone()), r.Template.Compose, opts, instance)
	if err := f.Err(); err != nil {
		return nil, err
	}
	if err := pod.UseImages(r.Template.Images); err != nil {
		return nil, err
	}
	if instance.Name != "" {
		addAnonymousVolumes(pod, instance)
	}
	w := &manifest.Workload{Kind: manifest.ComposeKind, Name: r.Template.Name, Namespace: pod.Namespace}
	w.Compose = &manifest.ComposeSpec{}
	w.SetSample(document.Place{}, pod)
	return pod, nil
}

// MayHaveAnonymousVolumes reports whether the pods of a Compose service's sample need their instance's Lineage.
func MayHaveAnonymousVolumes(sample *manifest.Pod) bool {
	isAnonymous := func(v manifest.Volume) bool { return sample.Container.Volume(v.Name).Anonymous }
	return slices.ContainsFunc(sample.Volumes, isAnonymous) || len(sample.Apps[0].ImageVolumes()) > 0
}

// addAnonymousVolumes mounts a claim at each of the image's VOLUME paths that nothing else provides, and names those
// and the service's own anonymous volumes. A name depends on no revision, so a new container takes the volume over.
func addAnonymousVolumes(pod *manifest.Pod, instance Instance) {
	app := pod.Apps[0]
	claimName := func(target string) string {
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(instance.Lineage + path.Clean(target)))
		return fmt.Sprintf("%s%s-%d-%s-%08x", manifest.AnonymousClaimPrefix, pod.Container.Service, instance.Index,
			manifest.NameFromText(path.Base(target)), hash.Sum32())
	}
	for _, m := range app.VolumeMounts {
		if pod.Container.Volume(m.Name).Anonymous {
			i := slices.IndexFunc(pod.Volumes, func(v manifest.Volume) bool { return v.Name == m.Name })
			pod.Volumes[i].PersistentVolumeClaim.ClaimName = claimName(m.MountPath)
		}
	}
	written := slices.Clone(app.VolumeMounts)
	for i, target := range app.ImageVolumes() {
		// Docker would hide that part of a mount, and so lose what is written there.
		isCovered := slices.ContainsFunc(written, func(m manifest.VolumeMount) bool {
			return strings.HasPrefix(target+"/", path.Clean(m.MountPath)+"/")
		})
		top, _, _ := strings.Cut(target[1:], "/")
		if isCovered || slices.Contains([]string{"", "proc", "sys", "dev"}, top) {
			continue
		}
		name := "image-volume-" + strconv.Itoa(i)
		claim := &manifest.Claim{ClaimName: claimName(target), AccessMode: manifest.ReadWriteMany}
		pod.Volumes = append(pod.Volumes, manifest.Volume{Name: name, PersistentVolumeClaim: claim})
		app.VolumeMounts = append(app.VolumeMounts, manifest.VolumeMount{Name: name, MountPath: target})
	}
}

// writtenCompose is Written for a Compose service.
func (r *Revision) writtenCompose() []byte {
	text, _ := json.Marshal(r.Template.Compose)
	return text
}
