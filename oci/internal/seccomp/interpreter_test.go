package seccomp

import (
	"fmt"
	"testing"

	moby "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// call is struct seccomp_data without the instruction pointer.
type call struct {
	arch, number uint32
	args         [argumentCount]uint64
}

func (c call) String() string {
	return fmt.Sprintf("arch %#x syscall %#x args %#x", c.arch, c.number, c.args)
}

func (c *call) word(offset uint32) uint32 {
	switch offset {
	case 0:
		return c.number
	case 4:
		return c.arch
	}
	return uint32(c.args[(offset-16)/8] >> (offset % 8 * 8))
}

// interpret runs a program that uses only what the kernel's verdict cache can
// emulate, and counts the instructions on its path.
func interpret(program []unix.SockFilter, c *call) (v verdict, steps int) {
	var accumulator uint32
	for pc := 0; ; pc++ {
		steps++
		var holds bool
		in := program[pc]
		switch in.Code {
		case unix.BPF_RET | unix.BPF_K:
			return verdict(in.K), steps
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			accumulator = c.word(in.K)
			continue
		case unix.BPF_ALU | unix.BPF_AND | unix.BPF_K:
			accumulator &= in.K
			continue
		case unix.BPF_JMP | unix.BPF_JA:
			pc += int(in.K)
			continue
		case unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K:
			holds = accumulator == in.K
		case unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K:
			holds = accumulator >= in.K
		case unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K:
			holds = accumulator > in.K
		case unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K:
			holds = accumulator&in.K != 0
		default:
			panic(fmt.Sprintf("instruction %d has opcode %#x", pc, in.Code))
		}
		if holds {
			pc += int(in.Jt)
		} else {
			pc += int(in.Jf)
		}
	}
}

func defaultCapabilities() []string {
	return []string{
		"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
		"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID",
		"CAP_SYS_CHROOT",
	}
}

func dockerProfile(t testing.TB, capabilities []string) *specs.LinuxSeccomp {
	t.Helper()
	profile, err := moby.GetDefaultProfile(&specs.Spec{Process: &specs.Process{
		Capabilities: &specs.LinuxCapabilities{Bounding: capabilities},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func families() []family { return []family{x86Family(), armFamily()} }

func (f family) arches() []specs.Arch {
	var arches []specs.Arch
	for _, abi := range f.abis {
		arches = append(arches, abi.arch)
	}
	return arches
}

func mustCompile(t testing.TB, f family, profile *specs.LinuxSeccomp) []unix.SockFilter {
	t.Helper()
	filter, err := compileFor(f, profile)
	if err != nil {
		t.Fatalf("compile: %v", err)
	}
	return filter.Program
}

// row finds a syscall without the lookup under test.
func (f family) row(name string) *syscallRow {
	for i := range f.syscalls {
		if f.syscalls[i].name == name {
			return &f.syscalls[i]
		}
	}
	return nil
}
