// Package link is what passes between a pod's launcher (stage0) and its PID 1 (stage1).
//
// The two share a socket. The launcher sends an encoded Config, and then one byte for each
// signal that it gets. PID 1 sends an InitStatus when the pod has begun and another at its
// end. If the launcher's end closes, a pod that is not detached stops.
package link

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
)

// Variable names, in PID 1's environment, the descriptor of the socket to its launcher.
const Variable = "_PODINIT_LINK"

// InitStatus is a byte from PID 1 to its launcher.
type InitStatus byte

// A link that ends without one of the last three means that PID 1 has crashed.
const (
	// Begun says that the pod is set up, and that its control socket answers.
	Begun InitStatus = 'B'
	// Finished says that PID 1 has written all its output, and that its exit code is the pod's.
	Finished InitStatus = 'F'
	// Stuck is Finished, but with processes that will keep PID 1 from exiting.
	Stuck InitStatus = 'S'
	// Failed says that the pod could not be set up. The rest of the link's bytes say why.
	Failed InitStatus = 'X'
)

// ForwardedSignals lists the signals that the launcher and PID 1 pass on to the main apps.
func ForwardedSignals() []os.Signal {
	return []os.Signal{unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGQUIT, unix.SIGWINCH}
}

// NeedsFull names what a pod uses that only the full program has, or returns "" if the core
// can be the pod's PID 1. The name is a noun phrase, for package full's errors.
//
// A probe that is known to need TLS or HTTP/2 counts. A child for each attempt would cost a
// boot of the full program every period, and would fail when the pod has run out of pids.
func NeedsFull(pod *manifest.Pod, engine oci.Engine) (need string) {
	if engine == oci.Libcontainer {
		return "the libcontainer engine"
	}
	if pod.Dialect == manifest.Appc {
		return "an appc pod's metadata service"
	}
	if slices.ContainsFunc(pod.OnEvent, func(h manifest.EventHandler) bool { return h.HTTPPost != nil }) {
		return "an event's HTTP call"
	}
	isHTTPS := func(get *manifest.HTTPGetAction) bool { return get != nil && get.Scheme == "HTTPS" }
	for _, app := range pod.Apps {
		for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
			switch probe := app.Probe(kind); {
			case probe == nil:
			case probe.GRPC != nil:
				return "a gRPC probe"
			case isHTTPS(probe.HTTPGet):
				return "an HTTPS probe"
			}
		}
		for kind := manifest.PreStart; kind <= manifest.PostStop; kind++ {
			if hook := app.Hook(kind); hook != nil && isHTTPS(hook.HTTPGet) {
				return "an HTTPS hook"
			}
		}
	}
	return ""
}
