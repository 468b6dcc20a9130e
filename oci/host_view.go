package oci

// A HostView lets PID 1, which has left the host's filesystem, look a hostPath up
// again for each start. It also says what no app may find there.
type HostView struct {
	// Namespace and Root are descriptors of the launcher's mount namespace and root
	// directory. They are 0 for a pod that has no hostPath.
	Namespace, Root int
	// RealPaths says where each hostPath led when the pod started, by volume.
	RealPaths map[string]string
	// Hidden are the paths that lead to a state root. A pod's control socket gives
	// all of that pod to whoever can reach it, even through a read-only mount.
	Hidden []string
}
