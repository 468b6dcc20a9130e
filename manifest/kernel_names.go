package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/document"
)

// Signal is a signal's name, such as SIGTERM or SIGRTMIN+3.
type Signal string

// The real-time range as glibc numbers it, which is what programs mean.
const firstRealtimeSignal, LastRealtimeSignal = 34, 64

// SignalOf names the signal with that number.
func SignalOf(number int) Signal {
	if name := unix.SignalName(unix.Signal(number)); name != "" {
		return Signal(name)
	}
	if number == firstRealtimeSignal {
		return "SIGRTMIN"
	}
	return Signal(fmt.Sprintf("SIGRTMIN%+d", number-firstRealtimeSignal))
}

// Number returns the signal's number, or 0 for an unknown name.
func (s Signal) Number() int {
	var base int
	switch {
	case strings.HasPrefix(string(s), "SIGRTMIN"):
		base = firstRealtimeSignal
	case strings.HasPrefix(string(s), "SIGRTMAX"):
		base = LastRealtimeSignal
	default:
		return int(unix.SignalNum(string(s)))
	}
	rest := cmp.Or(string(s[len("SIGRTMIN"):]), "+0")
	offset, err := strconv.ParseInt(rest, 10, 8)
	number := base + int(offset)
	if err != nil || (rest[0] != '+' && rest[0] != '-') || number < firstRealtimeSignal || number > LastRealtimeSignal {
		return 0
	}
	return number
}

// ParseSignal reads a name, with or without SIG, or a number.
func ParseSignal(text string) (Signal, error) {
	signal := Signal("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	switch signal {
	case "SIGIOT":
		signal = "SIGABRT"
	case "SIGCLD":
		signal = "SIGCHLD"
	case "SIGPOLL":
		signal = "SIGIO"
	}
	if number, err := strconv.Atoi(text); err == nil {
		signal = SignalOf(number)
	}
	if signal.Number() == 0 {
		return "", fmt.Errorf("%q is not a signal; write a name such as SIGTERM or SIGQUIT", text)
	}
	return SignalOf(signal.Number()), nil
}

// Capability is a capability's name without CAP_, or AllCapabilities.
type Capability string

// AllCapabilities stands for every capability that podinit itself holds.
const AllCapabilities Capability = "ALL"

// CapabilityNames lists the capabilities in the kernel's numbering.
func CapabilityNames() []string {
	return []string{
		"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID",
		"SETPCAP", "LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW",
		"IPC_LOCK", "IPC_OWNER", "SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT",
		"SYS_ADMIN", "SYS_BOOT", "SYS_NICE", "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD",
		"LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP", "MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG",
		"WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF", "CHECKPOINT_RESTORE",
	}
}

// DefaultCapabilities lists those that an app has unless it says otherwise.
func DefaultCapabilities() []Capability {
	return []Capability{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
		"NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
}

// ParseCapability reads a name in any case, with or without CAP_.
func ParseCapability(text string) (Capability, error) {
	name := strings.TrimPrefix(strings.ToUpper(text), "CAP_")
	if name != string(AllCapabilities) && !slices.Contains(CapabilityNames(), name) {
		return "", fmt.Errorf("%q is not a capability%s", text, document.DidYouMean(name, CapabilityNames()))
	}
	return Capability(name), nil
}

// RlimitNames lists the keys of App.Rlimits in the kernel's numbering.
func RlimitNames() []string {
	return []string{
		"cpu", "fsize", "data", "stack", "core", "rss", "nproc", "nofile",
		"memlock", "as", "locks", "sigpending", "msgqueue", "nice", "rtprio", "rttime",
	}
}
