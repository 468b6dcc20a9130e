package manifest

import (
	"slices"

	"podinit/internal/document"
)

// This file has the steps by which a format's reader turns a native tree into a finished pod: Compiler.Pod,
// Compiler.Prepare and Pod.Complete. Between them, the reader adds what only its format can say.

// MaxMembers bounds the apps and groups of one pod.
const MaxMembers = 10_000

// AdmitMembers reports whether a pod may have that many apps and groups, and records an error if not.
func AdmitMembers(f *document.Findings, at document.Place, count int) bool {
	if count > MaxMembers {
		f.Errorf(at, "a pod has at most %d apps and groups", MaxMembers)
	}
	return count <= MaxMembers
}

// Pod decodes a pod as it is written, and gives it a new UID.
func (d *Compiler) Pod(at document.Place) *Pod {
	pod := &Pod{UID: NewUID(), at: at}
	d.Decode(at, pod)
	return pod
}

// Prepare gathers the decoded pod's members, applies the command line, and resolves relative paths from dir. It
// reports whether the pod is worth checking further.
func (d *Compiler) Prepare(p *Pod, dir string, opts Options) bool {
	p.Apps = append(slices.DeleteFunc(p.Apps, func(a *App) bool { return a == nil }), d.inlineApps...)
	p.Groups = append(slices.DeleteFunc(p.Groups, func(g *Group) bool { return g == nil }), d.inlineGroups...)
	if !AdmitMembers(d.Findings, p.at.Field("apps"), len(p.Apps)+len(p.Groups)) {
		return false
	}
	p.override(d.Findings, opts)
	p.resolvePaths(dir)
	p.takeOffMountSuffixes(d.Findings)
	return !d.Full() && admitExpansion(d.Findings, p)
}

// Complete checks the pod, and fills in its format's defaults, if fillFormatDefaults is set, and then the native
// ones. A pod that has no name takes that of the file.
func (p *Pod) Complete(f *document.Findings, file string, opts Options, fillFormatDefaults func()) {
	v := &validator{Findings: f, pod: p, stored: opts.Stored}
	p.gatherVariables(&opts)
	v.checkWritten()
	if fillFormatDefaults != nil {
		fillFormatDefaults()
	}
	p.fillDefaults(file, opts.MaxBackoff)
	v.checkEffective()
	if len(v.Errors) == 0 {
		v.shape(&opts)
	}
	v.checkUnisolated(opts.Unisolated)
	if !opts.SkipFiles {
		v.checkFiles()
		for _, app := range p.Apps {
			v.checkEnvFiles(app, &opts)
		}
	}
}

// At returns where the pod is written. It is the zero Place for a pod that was not loaded by this process.
func (p *Pod) At() document.Place { return p.at }

// At returns where the app is written.
func (a *App) At() document.Place { return a.at }

// At returns where the group is written.
func (g *Group) At() document.Place { return g.at }

// NewApp returns an app that a reader adds to a pod. Messages about it point at the place.
func NewApp(name string, at document.Place) *App { return &App{Name: name, at: at} }

// WrittenAt returns the file with messages about it pointing at the place.
func (f File) WrittenAt(at document.Place) File {
	f.at = at
	return f
}

// WrittenBundle is the app's `bundle` as the manifest has it, or empty.
func (a *App) WrittenBundle() string { return a.at.Field("bundle").Text() }

// Shed drops the parts of a pod that can be large: its apps, its volumes and the
// manifest that it came from. It is for a launcher that has handed the pod to its PID 1.
func (p *Pod) Shed() {
	p.Apps, p.Groups, p.Volumes, p.Annotations = nil, nil, nil, nil
	p.at, p.workload = document.Place{}, nil
}
