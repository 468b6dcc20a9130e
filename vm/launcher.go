package vm

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// These variables tell `podinit run` what it cannot see for itself.
const (
	launcherVariable     = "_PODINIT_MACHINE"
	volatileRootVariable = "_PODINIT_VOLATILE_ROOT"
)

// MaskedPaths are what a machine's launcher hides from every app. The kernel's
// command line can hold secrets, in -e, and the token of the last line. Outside
// a machine there are none.
func MaskedPaths() []string {
	if !IsLauncher() {
		return nil
	}
	return []string{"/proc/cmdline", "/proc/bootconfig"}
}

// IsLauncher reports whether this process was started by a machine's init.
func IsLauncher() bool { return os.Getenv(launcherVariable) != "" }

// IsVolatile reports whether a state root is a machine's memory, which no setting has asked for.
func IsVolatile(root string) bool { return root != "" && root == os.Getenv(volatileRootVariable) }

// launcherEnv is the environment of the `podinit run` that keeps its state in root.
func launcherEnv(s *Settings, root string) []string {
	env := append(os.Environ(),
		launcherVariable+"=1",
		// A console is often a log file.
		"NO_COLOR=1",
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	)
	// Claims may have a disk of their own, below the root.
	mounted := slices.ContainsFunc(s.mounts, func(d disk) bool { return d.holds(root + "/" + claimsDir) })
	if !mounted && (root != diskStateRoot || isMemory(root)) {
		env = append(env, volatileRootVariable+"="+root)
	}
	return env
}

// claimsDir is where a state root keeps its claims.
const claimsDir = "claims"

func isMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && (fs.Type == unix.TMPFS_MAGIC || fs.Type == unix.RAMFS_MAGIC)
}

// restrictKernelLog keeps apps from reading the command line, which the kernel logs at boot.
func restrictKernelLog() { _ = os.WriteFile("/proc/sys/kernel/dmesg_restrict", []byte("1"), 0) }
