package controller

import (
	"errors"
	"slices"

	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/manifest/workloads"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// This file says what Apply would do, from what is stored. Nothing in it starts a controller or changes a workload.

// A Preview is what Apply would do with a request.
type Preview struct {
	// Creates is set if the workload would be made, or made anew.
	Creates bool
	// Finished is set for a Job that has run its course, which Apply has no need to see.
	Finished bool
	// Restarts names the fields that would make a new revision, and Configures the others that would change.
	Restarts, Configures []string
	// DroppedEnv names the variables that flags gave the last revision, and no longer give.
	DroppedEnv []string
	// Ports are the host ports that it would have.
	Ports []manifest.Published
	// Claims are the uses of claims that it would have.
	Claims []pods.ClaimUse
	// OwnDigest is that of the request's revision.
	OwnDigest string
}

// existing returns the workload that the request would change, or nil if it would make one.
func (r *Request) existing() (*Workload, error) {
	key, err := Locate(r.Root.Path, r.Sample.Workload().Identity())
	if err != nil {
		return nil, err
	}
	switch w := Find(r.Root.Path, key); {
	case w == nil, r.Anew:
		return nil, nil
	case w.err != nil:
		return nil, w.err
	case w.wasStopped() && !w.Interrupted(), w.isOver() && !w.Ended():
		return nil, nil
	default:
		return w, nil
	}
}

// Check refuses a request for all that Apply would, but for what depends on its images, ports and claims. It may
// replace the sample. It returns the operator's settings that hold for the workload.
func (r *Request) Check() (*config.Config, error) {
	_, _, operator, err := r.check()
	return operator, err
}

func (r *Request) check() (running *Workload, settings Settings, operator *config.Config, err error) {
	if running, err = r.existing(); err != nil {
		return nil, settings, nil, err
	}
	if running != nil {
		settings = running.desired.Settings
	}
	read, err := r.readSettings(&settings)
	if err != nil {
		return nil, settings, nil, err
	}
	if running != nil {
		err = r.Sample.Workload().Update(running.Manifest(), true)
	}
	_, admitErr := stage0.Admit(r.Sample, &read, settings.Network, settings.Engine)
	return running, settings, &read, errors.Join(err, admitErr)
}

// UseImages gives the sample the images that the caller has found and holds, so that Apply does not look for them.
func (r *Request) UseImages(images map[string]*manifest.Image) error {
	if err := r.Sample.UseImages(images); err != nil {
		return err
	}
	r.Sample.Workload().Template.KeepImages(r.Sample)
	r.images = images
	return nil
}

// Preview says what Apply would do with a request that has its images. lastDigest is the OwnDigest of the last apply,
// if that is known.
//
// As on a cluster, a Job is left as it is when only its images or the objects that it uses have changed. The request
// then gets the Job's own template.
func (r *Request) Preview(lastDigest string) (*Preview, error) {
	running, settings, _, err := r.check() // The operator's rules apply to what the images have added too.
	if err != nil {
		return nil, err
	}
	w := r.Sample.Workload()
	if err := (&Change{Workload: w, Template: w.Template, Settings: settings}).checkSize(); err != nil {
		return nil, err
	}
	revision, err := workloads.Compile(w.Template)
	if err != nil {
		return nil, err
	}
	p := &Preview{
		Creates:   running == nil,
		Ports:     (&desired{Workload: w, Settings: settings}).Ports(),
		OwnDigest: revision.OwnDigest(),
	}
	if !traitsOf(w).isIdle {
		if p.Claims, err = claimUsesOf(w, revision); err != nil {
			return nil, err
		}
	}
	switch {
	case running == nil:
		return p, nil
	case running.Ended() && !running.Interrupted():
		return p, p.compareWithEnded(w, running, lastDigest)
	default:
		return p, p.compare(w, settings, revision, running)
	}
}

func (p *Preview) compareWithEnded(w *manifest.Workload, ended *Workload, lastDigest string) error {
	if w.Job == nil {
		p.Creates = true
		return nil
	}
	p.Finished, p.Ports, p.Claims = true, nil, nil
	if p.OwnDigest != lastDigest && ended.endedWithOther(w.Template) {
		return w.Update(ended.Manifest(), false)
	}
	return nil
}

func (p *Preview) compare(w *manifest.Workload, settings Settings, revision *workloads.Revision, running *Workload) error {
	before := running.desired
	p.Configures = slices.Concat(
		workloads.ChangedSettings(w, before.Workload),
		workloads.ChangedFlags(settings, before.Settings),
	)
	current, err := running.currentRevision()
	if current == nil || err != nil {
		// The controller says what is wrong, or mends it with this apply.
		p.Restarts = []string{"its last revision cannot be read"}
		return nil
	}
	revision.Template.RestartedAt = current.Template.RestartedAt
	if current.Template.RestartedAt != "" {
		if revision, err = workloads.Compile(revision.Template); err != nil {
			return err
		}
	}
	switch {
	case makeSamePods(revision, current):
	case w.Job != nil && p.OwnDigest == current.OwnDigest():
		w.Template = current.Template
	case w.Job != nil:
		return w.Update(before.Workload, false)
	default:
		p.Restarts = revision.Differences(current)
		p.DroppedEnv = revision.Template.Flags.Env.Lacks(current.Template.Flags.Env)
	}
	if movesPods(w, before.Settings, settings) {
		// The user may have given no flag: an earlier release had no such network.
		p.Configures = slices.DeleteFunc(p.Configures, func(flag string) bool { return flag == "--net" })
		reason := "its pods leave the namespace's network"
		if stage0.IsShared(settings.Network) {
			reason = "its pods join the namespace's network"
		}
		p.Restarts = append(p.Restarts, reason)
	}
	return nil
}

// currentRevision compiles the revision that is wanted. It returns nil if the workload no longer has its templates.
func (w *Workload) currentRevision() (*workloads.Revision, error) {
	if w.err != nil {
		return nil, w.err
	}
	template, err := w.template(w.desired.current().Hash)
	if template == nil || err != nil {
		return nil, err
	}
	return workloads.Compile(template)
}

// Rebound returns the request that gives a running workload the changed objects of its namespace, and leaves all
// else as it is. It returns nil if they cannot concern the workload. A Job keeps those that it started with.
func (w *Workload) Rebound(root stage0.Root, change *kubernetes.Rebinding) (*Request, error) {
	if w.err != nil || w.Manifest().Job != nil || !w.IsWanted() {
		return nil, nil
	}
	current, err := w.currentRevision()
	if current == nil || err != nil {
		// The objects are not at fault.
		return nil, nil
	}
	rebound, err := current.Rebind(change)
	if rebound == nil || err != nil {
		return nil, err
	}
	next, last, settings := rebound.Sample.Workload(), w.Manifest(), w.desired.Settings
	// The revision's own manifest may predate a `scale`, a `rollout pause` or an apply that kept the template.
	next.Spec, next.ReplacementStated, next.DependsOn = last.Spec, last.ReplacementStated, last.DependsOn
	next.Labels, next.Annotations = last.Labels, last.Annotations
	return &Request{
		Root:     root,
		Sample:   rebound.Sample,
		images:   map[string]*manifest.Image{},
		Manifest: manifest.Options{HostNetwork: current.Template.Flags.HostNetwork},
		Network:  stage0.NetworkChoice{Name: settings.Network, ByFlag: settings.NetworkByFlag},
	}, nil
}

// IsWanted reports whether the workload is running and not told to stop, or is to come back with `resume`.
func (w *Workload) IsWanted() bool {
	return w.err == nil && (w.Interrupted() || !w.isOver() && w.progress.Stop == nil)
}

// UID tells the workload from any other that has had its name. Err must be nil.
func (w *Workload) UID() string { return w.desired.UID }

// HostPorts returns the host ports that the workload holds.
func (w *Workload) HostPorts() []manifest.Published {
	if w.err != nil || w.isOver() {
		return nil
	}
	return w.desired.without(w.progress.ClosedPorts).Ports()
}

// PortsOverlap reports whether the kernel would refuse to bind both ports.
func PortsOverlap(a, b manifest.Published) bool { return overlap(a, b) }
