package stage0

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"podinit/image"
	"podinit/internal/rootless"
	"podinit/manifest"
	"podinit/oci"
)

// The kinds of isolation, besides Auto.
const (
	// IsolationPod gives a pod namespaces and cgroups.
	IsolationPod = "pod"
	// IsolationNone runs its apps as plain processes.
	IsolationNone = "none"
)

// isIsolated settles Auto. It means none for a command, and for a container's entrypoint that needs no isolation.
func (request *Request) isIsolated() bool {
	switch {
	case request.Isolation != Auto:
		return request.Isolation == IsolationPod
	case request.IsCommand:
		return false
	case !isEntrypoint() || rootless.Begun():
		return true
	case !oci.MayIsolate():
		return false
	case request.checkUnisolated() != nil:
		return true
	}
	// A container's privileges alone never change how its apps run.
	operator, err := request.Operator()
	return err != nil || operator.CheckUnisolated() != nil || request.NeedsIsolation()
}

// isEntrypoint reports whether podinit is a container's command: its PID 1, or the
// command of the init that an engine's --init puts first.
func isEntrypoint() bool {
	if os.Getpid() == 1 {
		return true
	}
	if os.Getppid() != 1 {
		return false
	}
	// An orphan has the same parent, but is not on its command line.
	initWords, _ := os.ReadFile("/proc/1/cmdline")
	return strings.HasSuffix(string(initWords), "\x00"+strings.Join(os.Args, "\x00")+"\x00")
}

// checkUnisolated reports each part of the request that plain processes cannot have.
func (request *Request) checkUnisolated() (errs error) {
	refuse := func(given bool, flag string) {
		if given {
			const format = "--%s needs isolation, and --isolation is none; leave it out, or give --isolation pod"
			errs = errors.Join(errs, fmt.Errorf(format, flag))
		}
	}
	refuse(request.Detach, "detach")
	refuse(request.Engine != Auto, "engine")
	refuse(len(request.Publish) > 0, "publish")
	refuse(request.Network.ByFlag && request.Network.Name != "host", "net")
	return errs
}

// Unisolated describes plain processes to a manifest. They may have only images that the mappings turn into /.
func Unisolated(imageMappings []string) (*manifest.Unisolated, error) {
	isOwnRoot, err := image.MappedToOwnRoot(imageMappings)
	return &manifest.Unisolated{IsOwnRoot: isOwnRoot}, err
}

// InheritsEnvironment reports whether podinit's own variables shape the manifest.
func (r *Run) InheritsEnvironment() bool { return !r.Isolated || isEntrypoint() }
