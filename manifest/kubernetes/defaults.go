package kubernetes

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// FillDefaults fills in the defaults of Kubernetes that differ from the native ones.
func (r *PodReader) FillDefaults() {
	p := r.Result
	if p.ExecPolicy == "" {
		p.RestartPolicy = cmp.Or(p.RestartPolicy, manifest.Always)
	}
	kubeletBackoff := &manifest.Backoff{
		InitialSeconds: new(manifest.Seconds(10)),
		MaxSeconds:     new(manifest.Seconds(300)),
		ResetSeconds:   new(manifest.Seconds(600)),
	}
	p.Backoff = p.Backoff.Inherit(kubeletBackoff, nil)
	p.ShareProcessNamespace = cmp.Or(p.ShareProcessNamespace, new(false))
	if !p.HostNetwork {
		p.Hostname = cmp.Or(p.Hostname,
			strings.TrimRight(strings.ToLower(r.name)[:min(len(r.name), manifest.MaxNameLength)], "-."))
	}
	for i := range p.Volumes {
		volume := &p.Volumes[i]
		volume.FillDefaults(0o777)
		if volume.HostPath != nil && volume.HostPath.Type == "" && !r.opts.SkipFiles {
			r.createIfMissing(volume.HostPath, p.At().Field("volumes").Index(i).Field("hostPath").Field("path"))
		}
	}
	for _, app := range p.Apps {
		app.TerminationMessagePolicy = cmp.Or(app.TerminationMessagePolicy, "File")
		app.CreateWorkingDir = app.CreateWorkingDir || !app.At().Field("createWorkingDir").Written()
		if app.Image != "" {
			app.ImagePullPolicy = cmp.Or(app.ImagePullPolicy, defaultPullPolicy(app.Image))
		}
	}
}

// defaultPullPolicy pulls every time the tag is, or is taken to be, "latest".
func defaultPullPolicy(image string) manifest.PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || (!hasTag && !hasDigest) {
		return manifest.PullAlways
	}
	return manifest.PullIfNotPresent
}

// readResources takes a limit of 0 for none, and requests all that is limited.
func readResources(r *manifest.Resources) {
	for _, limit := range []*manifest.Quantity{&r.Limits.CPU, &r.Limits.Memory} {
		if limit.Milli() == 0 {
			*limit = ""
		}
	}
	r.Requests.Memory = cmp.Or(r.Requests.Memory, r.Limits.Memory)
}

// requestWhatAppsDo defaults the request for what the pod limits, as Kubernetes does.
func requestWhatAppsDo(p *manifest.Pod) {
	own := &p.Resources
	cpu := p.Peak((*manifest.Resources).RequestedMilliCPU)
	if cpu > 0 && own.Limits.CPU != "" {
		own.Requests.CPU = cmp.Or(own.Requests.CPU, manifest.Quantity(strconv.FormatInt(cpu, 10)+"m"))
	}
	memory := p.Peak(func(r *manifest.Resources) int64 { return r.Requests.Memory.Value() })
	if memory > 0 && own.Limits.Memory != "" {
		own.Requests.Memory = cmp.Or(own.Requests.Memory, manifest.Quantity(strconv.FormatInt(memory, 10)))
	}
}

// createIfMissing gives a type to a hostPath that has none and does not exist. The kubelet checks nothing, and the
// runtime under it makes what is missing.
func (r *PodReader) createIfMissing(host *manifest.HostPath, at document.Place) {
	if _, err := os.Stat(host.Path); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	host.Type = manifest.DirectoryOrCreate
	if at.Written() && !filepath.IsAbs(at.Text()) {
		r.Warnf(at, "is relative, so %s will be made; for a scratch directory, use `emptyDir`", host.Path)
	}
}
