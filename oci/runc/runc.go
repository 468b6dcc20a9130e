// Package runc is all that podinit takes from runc's libraries: the libcontainer engine, for
// pods and for bundles, and the cgroup managers. They bring D-Bus, eBPF, netlink and libseccomp
// with them, so only the full program links this package.
package runc

import (
	"fmt"
	"io"
	"os"
	"unsafe"

	_ "github.com/opencontainers/cgroups/devices" // Lets the cgroup managers restrict devices.
	"github.com/opencontainers/runc/libcontainer"
	_ "github.com/opencontainers/runc/libcontainer/nsenter" // Enters namespaces before Go starts.
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/oci/internal/seccomp"
)

// BecomeInit does not return if libcontainer started this process. Call it early in main, on the main thread.
func BecomeInit() {
	if len(os.Args) < 2 || os.Args[1] != "init" || os.Getenv("_LIBCONTAINER_INITPIPE") == "" {
		return
	}
	if os.Args[0] == initWithoutStatx {
		hideStatx()
	}
	libcontainer.Init()
}

// initWithoutStatx, as its name, has libcontainer's init give up statx early. It
// can do without, but fails if it has it at first and then loses it to the container's filter.
const initWithoutStatx = "podinit-oci:no-statx"

// hideStatx makes statx fail with ENOSYS. That changes no verdict: the container's filter comes later, and so prevails.
func hideStatx() {
	filter, err := seccomp.Compile(&specs.LinuxSeccomp{
		DefaultAction: specs.ActAllow,
		Architectures: []specs.Arch{specs.ArchX86, specs.ArchX32, specs.ArchARM},
		Syscalls: []specs.LinuxSyscall{
			{Names: []string{"statx"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},
		},
	})
	if err != nil {
		return
	}
	program := unix.SockFprog{Len: uint16(len(filter.Program)), Filter: &filter.Program[0]}
	flags := uintptr(filter.Flags)
	_, _, _ = unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
}

// forwardLog sends what the libraries log, which they do through logrus, to podinit's reporter.
func forwardLog(to *report.Reporter) {
	logrus.SetOutput(io.Discard)
	logrus.AddHook(logBridge{to})
	if to.Enabled(report.Debug) {
		logrus.SetLevel(logrus.DebugLevel)
	}
}

// A logBridge is a logrus.Hook that passes each entry on.
type logBridge struct{ reporter *report.Reporter }

func (logBridge) Levels() []logrus.Level { return logrus.AllLevels }

func (b logBridge) Fire(entry *logrus.Entry) error {
	message := entry.Message
	if cause, attached := entry.Data[logrus.ErrorKey]; attached {
		message = fmt.Sprintf("%s: %v", message, cause)
	}
	switch entry.Level {
	case logrus.TraceLevel, logrus.DebugLevel:
		b.reporter.Log(report.Debug, message)
	case logrus.InfoLevel:
		b.reporter.Log(report.Info, message)
	case logrus.WarnLevel:
		b.reporter.Log(report.Warning, message)
	default:
		b.reporter.Log(report.Error, message)
	}
	return nil
}
