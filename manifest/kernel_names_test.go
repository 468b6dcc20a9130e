package manifest_test

import (
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/manifest"
)

func TestSignalSpellings(t *testing.T) {
	for text, want := range map[string]manifest.Signal{
		"SIGTERM": "SIGTERM", "term": "SIGTERM", "15": "SIGTERM", "SigUsr1": "SIGUSR1", "SIGIOT": "SIGABRT",
		"RTMIN": "SIGRTMIN", "SIGRTMIN+3": "SIGRTMIN+3", "37": "SIGRTMIN+3", "SIGRTMAX": "SIGRTMIN+30",
		"SIGRTMAX-1": "SIGRTMIN+29", "": "", "0": "", "-9": "", "32": "", "65": "", "SIG": "", "SIGRTMIN3": "",
		"SIGRTMIN+": "", "SIGRTMIN-1": "", "SIGRTMAX+1": "",
	} {
		if got, err := manifest.ParseSignal(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q is %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestEverySignalKeepsItsNumber(t *testing.T) {
	for number := 1; number <= 64; number++ {
		reservedByLibc := number == 32 || number == 33
		if signal, _ := manifest.ParseSignal(strconv.Itoa(number)); signal.Number() != number && !reservedByLibc {
			t.Errorf("%d is %q, which is %d", number, signal, signal.Number())
		}
	}
}

func TestNamesFollowTheKernelsNumbering(t *testing.T) {
	for name, want := range map[string]int{
		"CHOWN": unix.CAP_CHOWN, "NET_BIND_SERVICE": unix.CAP_NET_BIND_SERVICE, "SYS_PTRACE": unix.CAP_SYS_PTRACE,
		"SYS_ADMIN": unix.CAP_SYS_ADMIN, "SETFCAP": unix.CAP_SETFCAP, "CHECKPOINT_RESTORE": unix.CAP_LAST_CAP,
	} {
		if got := slices.Index(manifest.CapabilityNames(), name); got != want {
			t.Errorf("capability %s is %d, want %d", name, got, want)
		}
	}
	for name, want := range map[string]int{
		"cpu": unix.RLIMIT_CPU, "core": unix.RLIMIT_CORE, "nproc": unix.RLIMIT_NPROC,
		"nofile": unix.RLIMIT_NOFILE, "as": unix.RLIMIT_AS, "rttime": unix.RLIMIT_RTTIME,
	} {
		if got := slices.Index(manifest.RlimitNames(), name); got != want {
			t.Errorf("rlimit %s is %d, want %d", name, got, want)
		}
	}
}
