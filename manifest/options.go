package manifest

// Options say how to load a manifest, and what the command line changes in it.
type Options struct {
	// SkipFiles leaves out the checks that paths exist.
	SkipFiles bool
	// Validating says that no pod will be run from the result. The loader sets it.
	Validating bool
	// Stored says that the manifest is a workload's template or a saved pod's, which was accepted earlier and perhaps
	// by an older podinit. It must still be run and stopped, so a check that it may predate only warns.
	Stored bool
	// Workload chooses among Kubernetes objects, as KIND/NAME or NAME.
	Workload string
	// Workloads lets that be more than a Pod. The result is then a sample of its
	// pods, which is not to be run: see Pod.Workload.
	Workloads bool
	// Lenient makes a warning of an unknown or unsupported field in a format
	// other than the native one, unless losing it could weaken isolation.
	Lenient bool
	// Machine is what the downward API reports of the node.
	Machine Machine
	// Unisolated, if set, makes an error of each field that needs isolation.
	Unisolated *Unisolated
	// Admit, if set, may refuse a pod that loader.Validate finds nothing wrong with. Each line of its error is a
	// problem.
	Admit func(*Pod) error
	// Warn, if set, gets the warnings that only UseImages can find.
	Warn func(Problem)

	// Namespace, if set, is that of all that is read. A file that names another is an error.
	Namespace string

	// Each of these replaces the manifest's value when it is set.
	Name        string
	ExitPolicy  ExitPolicy
	MaxRestarts *int
	MaxBackoff  *Seconds
	Grace       *Seconds
	Timeout     *Seconds
	HostNetwork *bool
	Hold        bool
	// Env is set in every app.
	Env Env
	// Environment, if set, is podinit's own, which $(NAME) and `default` then use.
	Environment func(name string) (value string, set bool)
	// Profiles are those whose apps start.
	Profiles []string
	// Command, if set, is added as an app that starts last, and whose end is the pod's.
	Command []string
}

// Machine describes the host.
type Machine struct {
	Name                            string
	CPUs, MemoryBytes, StorageBytes int64
}
