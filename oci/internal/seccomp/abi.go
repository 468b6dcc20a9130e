package seccomp

import (
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

//go:generate go run mktables.go

const (
	// none stands in a table for a syscall that an ABI lacks.
	none = 1<<32 - 1
	// x32 is the bit that marks x32's syscalls, which share x86_64's audit architecture.
	x32 = 1 << 30
)

// syscallRow gives one syscall's number in each ABI of a family.
type syscallRow struct {
	name     string
	numbers  [3]uint32
	x86Route route
}

// abi is one calling convention of a kernel.
type abi struct {
	arch      specs.Arch
	auditArch uint32
	column    int  // in syscallRow.numbers
	wide      bool // arguments have 64 bits
}

// family is the ABIs that one kernel can report.
type family struct {
	abis     []abi        // the native one first
	syscalls []syscallRow // sorted by name
}

func nativeFamily() family {
	if runtime.GOARCH == "arm64" {
		return armFamily()
	}
	return x86Family()
}

func x86Family() family {
	return family{syscalls: x86Syscalls[:], abis: []abi{
		{arch: specs.ArchX86_64, auditArch: unix.AUDIT_ARCH_X86_64, column: 0, wide: true},
		{arch: specs.ArchX86, auditArch: unix.AUDIT_ARCH_I386, column: 1},
		{arch: specs.ArchX32, auditArch: unix.AUDIT_ARCH_X86_64, column: 2},
	}}
}

func armFamily() family {
	return family{syscalls: armSyscalls[:], abis: []abi{
		{arch: specs.ArchAARCH64, auditArch: unix.AUDIT_ARCH_AARCH64, column: 0, wide: true},
		{arch: specs.ArchARM, auditArch: unix.AUDIT_ARCH_ARM, column: 1},
	}}
}

// lookup leaves out names that no ABI of the family has.
func (f family) lookup(names []string) []*syscallRow {
	rows := make([]*syscallRow, 0, len(names))
	next := 0
	for _, name := range names {
		// Long lists are mostly sorted, so the row after the last is a good guess.
		found := next < len(f.syscalls) && f.syscalls[next].name == name
		if !found {
			next, found = slices.BinarySearchFunc(f.syscalls, name, func(row syscallRow, name string) int {
				return strings.Compare(row.name, name)
			})
		}
		if found {
			rows = append(rows, &f.syscalls[next])
			next++
		}
	}
	return rows
}

func isKnownArch(arch specs.Arch) bool {
	switch arch {
	case specs.ArchX86, specs.ArchX86_64, specs.ArchX32, specs.ArchARM, specs.ArchAARCH64,
		specs.ArchMIPS, specs.ArchMIPS64, specs.ArchMIPS64N32,
		specs.ArchMIPSEL, specs.ArchMIPSEL64, specs.ArchMIPSEL64N32,
		specs.ArchPPC, specs.ArchPPC64, specs.ArchPPC64LE, specs.ArchS390, specs.ArchS390X,
		specs.ArchPARISC, specs.ArchPARISC64, specs.ArchRISCV64, specs.ArchLOONGARCH64,
		specs.ArchM68K, specs.ArchSH, specs.ArchSHEB:
		return true
	}
	return false
}
