package manifest

import (
	"slices"
	"strings"

	"podinit/internal/document"
)

// An Application is what a set of files puts in one namespace. Files that name several namespaces make one for each.
type Application struct {
	Namespace string
	// Project is set by a format whose files describe the whole of the application, as Compose's do. `apply --prune`
	// then removes what the project made earlier from any file, and not only from the files that it is given.
	Project string

	// Workloads each have their Sample and their Template.
	Workloads []*Workload
	// Pods are the lone pods, of any format.
	Pods []*LonePod
	// Inactive names the workloads that the files hold but that are not to be started, as when their profile is off.
	// They are never pruned, and `down` removes them.
	Inactive []string

	Networking
	// Objects are the ConfigMaps, Secrets, claims, volumes, Services and NetworkPolicies, as they were written.
	Objects []Object
	// Claims names the claims that belong to the application, which are those that `down --volumes` deletes.
	Claims []string
	// Ignored lists the objects that mean nothing on one machine, as in "Role/reader".
	Ignored []string
}

// A LonePod is a pod that no workload stands for, with what it takes to compile it again.
type LonePod struct {
	*Pod
	// Sources are the pod's own, and then those of the objects that it uses.
	Sources []Source
}

// An Object is a Kubernetes object that runs nothing, and that pods or the network use. Its JSON is stored, and may
// hold secrets.
type Object struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Source holds this object alone.
	Source Source `json:"source"`
}

// String is as in "configmap/settings".
func (o Object) String() string { return strings.ToLower(o.Kind) + "/" + o.Name }

// A Dependency holds a workload's pods back until another workload of its namespace meets a condition. The dependant
// stops first.
type Dependency struct {
	// Name is the other workload's.
	Name      string              `json:"name"`
	Condition DependencyCondition `json:"condition"`
	// Required is false if the dependant may start, with a warning, when the other is missing or fails.
	Required bool `json:"required"`
	// Restart has the dependant restarted when a command changes or restarts the other.
	Restart bool `json:"restart,omitempty"`
}

// A DependencyCondition is what a Dependency waits for.
type DependencyCondition string

// The conditions of a Dependency.
const (
	// DependencyStarted is met once the workload's pods have started.
	DependencyStarted DependencyCondition = "started"
	// DependencyHealthy is met once they are ready.
	DependencyHealthy DependencyCondition = "healthy"
	// DependencyCompleted is met once they have ended with success.
	DependencyCompleted DependencyCondition = "completed"
)

// Sample returns the pod that the workload was compiled with. It is nil in a workload that was read from its JSON.
func (w *Workload) Sample() *Pod { return w.sample }

// At returns where the workload is written.
func (w *Workload) At() document.Place { return w.at }

// InDependencyOrder sorts workloads into stages, so that each comes in a later stage than those that it depends on.
// A dependency that is not among them is left out of account, and the members of a cycle share the last stage.
func InDependencyOrder(workloads []*Workload) (stages [][]*Workload) {
	for left := workloads; len(left) > 0; {
		isLeft := func(d Dependency) bool {
			return slices.ContainsFunc(left, func(w *Workload) bool { return w.Name == d.Name })
		}
		var free, blocked []*Workload
		for _, w := range left {
			if slices.ContainsFunc(w.DependsOn, isLeft) {
				blocked = append(blocked, w)
			} else {
				free = append(free, w)
			}
		}
		if len(free) == 0 {
			return append(stages, blocked)
		}
		stages, left = append(stages, free), blocked
	}
	return stages
}

// Lacks names the variables of an earlier environment that this one does not have.
func (e Env) Lacks(earlier Env) (names []string) {
	for _, v := range earlier {
		if !slices.ContainsFunc(e, func(other EnvVar) bool { return other.Name == v.Name }) {
			names = append(names, v.Name)
		}
	}
	return names
}
