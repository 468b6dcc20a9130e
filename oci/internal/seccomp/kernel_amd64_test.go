package seccomp

import (
	"os"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func TestKernelTellsX32Apart(t *testing.T) {
	profile := allowAllBut(deny("getppid", unix.EDOM, equals(0, 1)))
	wide := getppid(1<<32 | 1)
	narrow := attempt{Number: x32 + unix.SYS_GETPPID, Args: wide.Args}
	expectOutcomes(t, "ok EDOM", profile, wide, narrow)
	profile.Architectures = []specs.Arch{specs.ArchX86}
	expectOutcomes(t, "ok thread-killed", profile, wide, narrow)
}

func TestKernelTellsX86Apart(t *testing.T) {
	compat := func(number, first uintptr) attempt {
		return attempt{Number: number, Args: [argumentCount]uintptr{first}, Compat: true}
	}
	const x86Getppid, x86Socketcall, x86IPC = 64, 102, 117
	const selectListen, selectShmdt, selectNothing = 4, 22, 99
	if got := outcomes(t, allowAllBut(), compat(x86Getppid, 0)); got != "ok" {
		if os.Getenv("CI") == "true" {
			t.Fatalf("a 32-bit syscall gave: %s", got)
		}
		t.Skip("this kernel does not run 32-bit x86 syscalls")
	}
	profile := allowAllBut(deny("getppid", unix.EDOM, equals(0, 1)), deny("listen", unix.ERANGE),
		deny("shmdt", unix.EIDRM))
	expectOutcomes(t, "ok EDOM ERANGE EINVAL EIDRM", profile,
		compat(x86Getppid, 0), compat(x86Getppid, 1<<32|1),
		compat(x86Socketcall, selectListen), compat(x86Socketcall, selectNothing), compat(x86IPC, selectShmdt))
	profile.Architectures = nil
	expectOutcomes(t, "ok thread-killed", profile, getppid(0), compat(x86Getppid, 0))
}
