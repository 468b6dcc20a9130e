package runspec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Check refuses a spec that would change the host, or that contradicts itself. It has those
// of runc's checks that can fail for a spec with no [Obstacle], but for the cgroup's.
func Check(spec *specs.Spec) error {
	namespaces := Namespaces(spec.Linux.Namespaces)
	if spec.Hostname != "" && !namespaces.Has(specs.UTSNamespace) {
		return errors.New("unable to set hostname without a private UTS namespace")
	}
	if spec.Domainname != "" && !namespaces.Has(specs.UTSNamespace) {
		return errors.New("unable to set domainname without a private UTS namespace")
	}
	if namespaces.Has(specs.CgroupNamespace) {
		if _, err := os.Stat("/proc/self/ns/cgroup"); errors.Is(err, fs.ErrNotExist) {
			return errors.New("this kernel has no cgroup namespaces")
		}
	}
	for name := range spec.Linux.Sysctl {
		if err := checkSysctl(DottedSysctl(name), namespaces); err != nil {
			return err
		}
	}
	return checkProcess(spec.Process)
}

func checkProcess(p *specs.Process) error {
	affinity := Value(p.ExecCPUAffinity)
	for _, list := range []string{affinity.Initial, affinity.Final} {
		if list == "" {
			continue
		}
		if _, err := ParseCPUs(list); err != nil {
			return err
		}
	}
	if p.IOPriority != nil {
		if _, err := IOPriority(p.IOPriority); err != nil {
			return err
		}
	}
	if p.Scheduler != nil {
		return checkScheduler(p.Scheduler)
	}
	return nil
}

// DottedSysctl returns a sysctl's name with dots between its parts. As for sysctl(8), a name
// whose first separator is a slash has the two characters swapped.
func DottedSysctl(name string) string {
	if i := strings.IndexAny(name, "./"); i < 0 || name[i] == '.' {
		return name
	}
	return SwapSeparators(name)
}

// SwapSeparators turns a sysctl's dotted name into its path under /proc/sys, and back.
func SwapSeparators(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r == '/' {
			return '.' + '/' - r
		}
		return r
	}, name)
}

// checkSysctl allows only a setting that belongs to one of the container's namespaces.
func checkSysctl(name string, namespaces Namespaces) error {
	switch {
	case isIPCSysctl(name):
		if !namespaces.Has(specs.IPCNamespace) {
			return fmt.Errorf("sysctl %q is not allowed in the host's ipc namespace", name)
		}
		return nil
	case strings.HasPrefix(name, "net."):
		shared, err := sharesNetwork(namespaces)
		if shared {
			return fmt.Errorf("sysctl %q not allowed in host network namespace", name)
		}
		return err
	case name == "kernel.domainname" && namespaces.Has(specs.UTSNamespace):
		return nil
	case name == "kernel.hostname" && namespaces.Has(specs.UTSNamespace):
		return fmt.Errorf("sysctl %q is not allowed; set the spec's hostname", name)
	default:
		return fmt.Errorf("sysctl %q is not in a separate kernel namespace", name)
	}
}

func isIPCSysctl(name string) bool {
	switch name {
	case "kernel.msgmax", "kernel.msgmnb", "kernel.msgmni", "kernel.sem",
		"kernel.shmall", "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced":
		return true
	default:
		return strings.HasPrefix(name, "fs.mqueue.")
	}
}

// sharesNetwork reports whether the container is in the caller's network namespace, which it may name by path.
func sharesNetwork(namespaces Namespaces) (bool, error) {
	joined := namespaces.PathOf(specs.NetworkNamespace)
	if joined == "" {
		return !namespaces.Has(specs.NetworkNamespace), nil
	}
	own, ownErr := os.Stat("/proc/self/ns/net")
	other, otherErr := os.Stat(joined)
	if err := errors.Join(ownErr, otherErr); err != nil {
		return false, fmt.Errorf("invalid netns path: %w", err)
	}
	return os.SameFile(own, other), nil
}
