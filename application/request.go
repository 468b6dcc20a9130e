// Package application applies and removes whole applications: the workloads, lone pods and other objects that a set
// of files holds. It runs in the command, and leaves the running of workloads to their controllers.
//
// NewPlan checks everything and changes nothing. Plan.Commit then stores each namespace's objects, and creates or
// changes its pods and workloads in parallel. Down removes them.
package application

import (
	"path/filepath"
	"slices"
	"strings"

	"podinit/controller"
	"podinit/image"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// A Request is what `apply` asks for.
type Request struct {
	Applications []*manifest.Application
	Scope        Scope
	// Prune removes what an earlier apply of the scope made, and the applications no longer hold.
	Prune bool
	// DryRun keeps the plan from fetching any image. Such a plan is not to be committed.
	DryRun bool
	// Foreground is for a plan that is to be Run, and not committed.
	Foreground bool

	// Workload has the root and the flags that all workloads share. It has no Sample, Sources or Publish.
	Workload controller.Request
	// Pod has the flags that all lone pods share. It has no Files, Images or Publish.
	Pod     pods.Saved
	Publish []Publication
	// Images finds the images. Its Root and Options are filled in here.
	Images image.Resolver

	// StartPod starts a detached pod in a process of its own.
	StartPod func(manifest.Identity, *pods.Saved) error
	// RunPod runs a pod in the foreground, likewise.
	RunPod func(manifest.Identity, *pods.Saved) (code int, err error)
	// CompilePod makes a saved pod again.
	CompilePod func(manifest.Identity, *pods.Saved) (*manifest.Pod, error)
}

func (r *Request) root() string { return r.Workload.Root.Path }

// A Publication is one value of -p.
type Publication struct {
	// Name is that of the pod or workload, or empty for the only one that has the port.
	Name string
	Port manifest.Port
}

// A Scope is what a command's operands stand for. What is applied remembers its Origin, so that a later command of
// the same scope can tell what its files no longer hold.
type Scope struct {
	// Files maps the name of each source that is a regular file to its absolute path.
	Files map[string]string
	// Folders are absolute. With Recursive, they include the folders in them.
	Folders   []string
	Recursive bool
	// Project is that of an application that has one.
	Project string
	// Namespace and Name are the values of -n and --name, by which one file can be applied several times over.
	Namespace, Name string
	// Whole makes the scope all that was applied to Namespace.
	Whole bool
}

// An Origin says which command made something. Its JSON is stored.
type Origin struct {
	// Path is empty for a pipe.
	Path      string `json:"path,omitempty"`
	Project   string `json:"project,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// origin returns that of something that is written in the named source.
func (s *Scope) origin(file string) Origin {
	return Origin{Path: s.Files[file], Project: s.Project, Namespace: s.Namespace, Name: s.Name}
}

// covers reports whether an earlier command of this scope made something in a namespace. isUsed says that the files
// put something in that namespace now.
func (s *Scope) covers(o Origin, namespace string, isUsed bool) bool {
	switch {
	case s.Whole:
		return namespace == s.Namespace
	case s.Project != "" || o.Project != "":
		return isUsed && o.Project == s.Project
	case o.Path == "", o.Name != s.Name, o.Namespace != s.Namespace && !isUsed:
		return false
	}
	for _, path := range s.Files {
		if path == o.Path {
			return true
		}
	}
	return slices.ContainsFunc(s.Folders, func(folder string) bool {
		isBelow := strings.HasPrefix(o.Path, strings.TrimSuffix(folder, "/")+"/")
		return filepath.Dir(o.Path) == folder || s.Recursive && isBelow
	})
}

// A Result says what a command has done to one object, or would do.
type Result struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Outcome begins with one of the words below.
	Outcome string `json:"outcome"`
	// Reasons name the fields that differ.
	Reasons []string `json:"reasons,omitempty"`
	// IsMember is set for a pod or a workload.
	IsMember bool `json:"-"`
}

// The first words of outcomes.
const (
	Created    = controller.Created
	Configured = "configured"
	Restarted  = "restarted"
	Unchanged  = "unchanged"
	Removed    = "removed"
	Ignored    = "ignored"
	Kept       = "kept"
	Failed     = "failed"
)

// Identity returns the object's namespace and name.
func (r Result) Identity() manifest.Identity {
	return manifest.Identity{Namespace: r.Namespace, Name: r.Name}
}

// String is as in "deployment/web", or outside the default namespace "deployment/web.shop". What is ignored is in no
// namespace, and may be one.
func (r Result) String() string {
	if r.Outcome == Ignored {
		return strings.ToLower(r.Kind) + "/" + r.Name
	}
	return strings.ToLower(r.Kind) + "/" + r.Identity().Key()
}
