package kernel

import (
	"fmt"
	"slices"
	"strings"

	"podinit/oci/internal/runspec"

	"golang.org/x/sys/unix"
)

// RaiseLoopback brings lo up.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer func() { _ = unix.Close(socket) }()
		loopback, _ := unix.NewIfreq("lo")
		loopback.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
	}
	if err != nil {
		return fmt.Errorf("bring up the loopback interface: %w", err)
	}
	return nil
}

// SetSysctl changes a setting of the calling thread's namespaces. In its name, a slash stands for a dot.
func SetSysctl(dotted, value string) error {
	fd, err := unix.Open(SysctlFile(dotted), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	_, err = unix.Write(fd, []byte(value))
	return err
}

// SysctlFile returns the path of a setting, or "" for a name that no setting can have.
func SysctlFile(dotted string) string {
	name := runspec.SwapSeparators(dotted)
	// No symlink is on the way, and ".." could only lead to another namespace's setting.
	if slices.Contains(strings.Split(name, "/"), "..") {
		return ""
	}
	return "/proc/sys/" + name
}
